//go:build linux

package nfsserver

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
	"github.com/nestfs/nestfs/test/must"
)

var loopback = netip.MustParseAddr("127.0.0.1")

func message(xid uint32, p rpc.Procedure, args []byte) []byte {
	var e xdr.Encoder
	rpc.AppendCall(&e, xid, p, rpc.Cred{})
	return append(e.Buf, args...)
}

func texts(values ...string) []byte {
	var e xdr.Encoder
	for _, v := range values {
		e.Text(v)
	}
	return e.Buf
}

func words(values ...uint32) []byte {
	var e xdr.Encoder
	e.Uint32s(values...)
	return e.Buf
}

func TestARetransmissionGetsItsFirstAnswer(t *testing.T) {
	f := serve(t, &fixture{})
	remove := func(xid uint32) string {
		procedure := rpc.Procedure{Program: wire.NFSProgram, Version: 3, Number: 12}
		call := message(xid, procedure, texts(string(f.root), "f"))
		return string(f.server.rpc.Answer(call, loopback, loopback, false)[4:])
	}
	f.file(f.root, "f", "")
	first := remove(1)
	must.Equal(t, "again", remove(1), first)
	f.restart()
	const throughStatus = 24
	must.Equal(t, "after a restart", remove(1)[:throughStatus], first[:throughStatus])
	must.Equal(t, "a new call is answered alike", remove(2)[:throughStatus] == first[:throughStatus], false)
}

func TestALateCopyOfAWriteDoesNotUndoANewerOne(t *testing.T) {
	f := serve(t, &fixture{})
	h := f.file(f.root, "f", "")
	for _, xid := range []uint32{1, 2, 1} {
		args := slices.Concat(texts(string(h)), words(0, 0, 1, 0), texts(fmt.Sprint(xid)))
		write := rpc.Procedure{Program: wire.NFSProgram, Version: 3, Number: 7}
		f.server.rpc.Answer(message(xid, write, args), loopback, loopback, false)
	}
	must.Equal(t, "content", f.content(h), "2")
}

func TestFreeAllFreesOneClientsLocks(t *testing.T) {
	f := serve(t, &fixture{})
	must.OK(t, f.Lock(f.file(f.root, "a", ""), alice, false))
	must.OK(t, f.Lock(f.file(f.root, "b", ""), bob, false))
	freeAll := rpc.Procedure{Program: wire.NLMProgram, Version: wire.NLMVersion, Number: 23}
	reply := f.server.rpc.Answer(message(1, freeAll, append(texts("alice"), words(3)...)), loopback, loopback, false)
	must.Equal(t, "the reply", string(reply), string(words(1, 1, 0, 0, 0, 0)))
	must.Equal(t, "the locks", fmt.Sprint(f.server.Locks()), "[{/ b bob 1 0 0 true 3}]")
}

func TestMountAndPortmapOverUDP(t *testing.T) {
	f := serve(t, &fixture{})
	conn := must.Get(net.Dial("udp", f.addr))(t)
	defer conn.Close()
	port := uint32(conn.RemoteAddr().(*net.UDPAddr).Port)
	for _, c := range []struct {
		what       string
		procedure  [3]uint32
		args, want []byte
		err        error
	}{
		{
			"MNT", [3]uint32{wire.MountProgram, 3, 1}, texts("/"),
			slices.Concat(words(0), texts(string(f.root)), words(1, 1)), nil,
		},
		{"MNT of nothing", [3]uint32{wire.MountProgram, 3, 1}, texts("/none"), words(2), nil},
		{"MNT with a false length", [3]uint32{wire.MountProgram, 3, 1}, words(1 << 28), nil, xdr.ErrMalformed},
		{"UMNT", [3]uint32{wire.MountProgram, 3, 3}, texts("/"), nil, nil},
		{"EXPORT", [3]uint32{wire.MountProgram, 3, 5}, nil, words(1, 1, '/'<<24, 0, 0), nil},
		{"GETPORT", [3]uint32{wire.PortmapProgram, 2, 3}, words(wire.NLMProgram, 4, wire.TCP, 0), words(port), nil},
		{
			"GETPORT of NFS on UDP", [3]uint32{wire.PortmapProgram, 2, 3}, words(wire.NFSProgram, 3, wire.UDP, 0),
			words(0), nil,
		},
		{
			"GETADDR", [3]uint32{wire.PortmapProgram, 4, 3},
			append(words(wire.NLMProgram, 4), texts("tcp6", "fd00::1.0.111", "")...),
			texts(fmt.Sprintf("fd00::1.%d.%d", port>>8, port&255)), nil,
		},
		{"NFS itself", [3]uint32{wire.NFSProgram, 3, 0}, nil, nil, rpc.ErrNoProgram},
	} {
		procedure := rpc.Procedure{Program: c.procedure[0], Version: c.procedure[1], Number: c.procedure[2]}
		must.Get(conn.Write(message(1, procedure, c.args)))(t)
		must.OK(t, conn.SetDeadline(time.Now().Add(time.Minute)))
		buf := make([]byte, 1024)
		d := xdr.NewDecoder(buf[:must.Get(conn.Read(buf))(t)])
		must.Is(t, c.what, rpc.ReadReply(&d), c.err)
		must.Equal(t, c.what, fmt.Sprintf("%x", d.Rest()), fmt.Sprintf("%x", c.want))
	}
}

// fuzzProgram checks that any arguments get a well-formed reply. The first byte
// picks a real handle to put before or among them, which mutation would never find.
func fuzzProgram(f *testing.F, program, version, procedures uint32, before []byte, seeds ...[]byte) {
	s := serve(f, &fixture{volume: VolumeConfig{Limit: 4 << 20, Durability: None}})
	handles := []handle{
		s.root, s.dir(s.root, "d"), s.file(s.root, "f", "data"), must.Get(s.Symlink(s.root, "l", "f"))(f),
	}
	for procedure := range procedures {
		for i, seed := range seeds {
			f.Add(uint8(procedure), uint8(i), seed)
		}
	}
	xid := uint32(0)
	f.Fuzz(func(t *testing.T, procedure, pick uint8, args []byte) {
		if int(pick) < len(handles) && before != nil {
			args = append(append(append([]byte{}, before...), texts(string(handles[pick]))...), args...)
		}
		xid++
		asked := rpc.Procedure{Program: program, Version: version + uint32(pick>>6), Number: uint32(procedure)}
		reply := s.server.rpc.Answer(message(xid, asked, args), loopback, loopback, false)
		d := xdr.NewDecoder(reply)
		switch err := rpc.ReadReply(&d); {
		case len(reply) < 24 || len(reply)%4 != 0:
			t.Fatalf("a reply of %d bytes", len(reply))
		case err != nil && err != xdr.ErrMalformed && err != rpc.ErrNoProcedure && err != rpc.ErrNoVersion:
			t.Fatal(err)
		}
	})
}

func FuzzNFS(f *testing.F) {
	zeros := make([]byte, 40)
	fuzzProgram(f, wire.NFSProgram, 3, 23, []byte{},
		append(texts("n"), zeros...), words(0, 0, 0, 0, 4096, 4096), words(0, 0, 4, 2, 4, 7), zeros)
}

func FuzzMount(f *testing.F) {
	fuzzProgram(f, wire.MountProgram, 3, 7, nil, texts("/"), texts("/d/../l"))
}

func FuzzPortmap(f *testing.F) {
	fuzzProgram(f, wire.PortmapProgram, 2, 6, nil,
		words(wire.NFSProgram, 3, 6, 0), append(words(wire.NFSProgram, 3), texts("tcp", "::1.0.111")...))
}

func FuzzNLM(f *testing.F) {
	fuzzProgram(f, wire.NLMProgram, wire.NLMVersion, 25, append(words(0, 0, 1), texts("client")...),
		words(0, 1, 0, 5, 0, 5, 0, 1), words(0, 2, 1<<31, 0, 1<<31, 1, 0, 1))
}

func FuzzStatd(f *testing.F) {
	fuzzProgram(f, wire.NSMProgram, wire.NSMVersion, 8, nil, append(texts("client"), words(1)...))
}
