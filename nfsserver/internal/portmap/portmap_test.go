//go:build linux

package portmap

import (
	"fmt"
	"log/slog"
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

const program = 7

func ask(t *testing.T, r *Registry, c *rpc.Call, args func(*xdr.Encoder)) *xdr.Decoder {
	var e xdr.Encoder
	args(&e)
	c.Args = xdr.NewDecoder(e.Buf)
	must.OK(t, r.Program().Serve(c))
	return new(xdr.NewDecoder(c.Reply.Buf))
}

func TestSetReplacesOnlyTheVersionsThatItNames(t *testing.T) {
	var r Registry
	r.Set(rpc.Program{Number: program, Low: 3, High: 4}, 100)
	r.Set(rpc.Program{Number: program, Low: 4, High: 4, Datagram: true}, 200)
	var got []mapping
	for d := ask(t, &r, &rpc.Call{Version: 2, Procedure: wire.PortmapDump}, mapping{}.encode); d.Bool(); {
		got = append(got, mapping{d.Uint32(), d.Uint32(), d.Uint32(), d.Uint32()})
	}
	if want := []mapping{{program, 3, 6, 100}, {program, 4, 6, 200}, {program, 4, 17, 200}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAnAddressIsTheOneThatTheCallerUsed(t *testing.T) {
	var r Registry
	r.Set(rpc.Program{Number: program}, 2049)
	for _, c := range []struct{ netid, called, want string }{
		{"tcp", "198.51.100.1.0.111", "198.51.100.1.8.1"},
		{"tcp6", "fd00::1.0.111", "fd00::1.8.1"},
		{"tcp", "", "192.0.2.1.8.1"},
		{"tcp", "no.such.address", "192.0.2.1.8.1"},
		{"udp", "198.51.100.1.0.111", ""},
	} {
		call := &rpc.Call{Version: 4, Procedure: wire.PortmapGetPort, Local: netip.MustParseAddr("192.0.2.1")}
		got := ask(t, &r, call, func(e *xdr.Encoder) {
			e.Uint32s(program, 1)
			e.Text(c.netid)
			e.Text(c.called)
		}).Text(maxText)
		if got != c.want {
			t.Errorf("%s at %q: got %q, want %q", c.netid, c.called, got, c.want)
		}
	}
}

func TestARegistrationChangesNothingAndSucceedsOnlyOnLoopback(t *testing.T) {
	var r Registry
	r.Set(rpc.Program{Number: program, Low: 1, High: 1}, 100)
	server := rpc.NewServer(slog.New(slog.DiscardHandler), nil, r.Program())
	defer func() { must.OK(t, server.Shutdown(t.Context())) }()
	port, err := server.Listen("127.0.0.1", 0)
	must.OK(t, err)
	conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", port))
	must.OK(t, err)
	client := rpc.NewClient(conn, time.Minute)
	defer client.Close()

	must.OK(t, Register(client, program, 1, 200))
	for number, want := range map[uint32]int{program: 100, program + 1: 0} {
		if got, err := Lookup(client, number, 9); got != want || err != nil {
			t.Errorf("program %d, in any version: got %d, %v; want %d", number, got, err, want)
		}
	}
	stranger := &rpc.Call{Version: 2, Procedure: wire.PortmapSet, Remote: netip.MustParseAddr("192.0.2.1")}
	if ask(t, &r, stranger, mapping{program, 1, wire.TCP, 200}.encode).Bool() {
		t.Error("another machine's registration succeeded")
	}
}
