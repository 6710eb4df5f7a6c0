//go:build linux

package nlm_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nestfs/nestfs/nfsserver"
	"github.com/nestfs/nestfs/nfsserver/internal/nlm"
	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
	"github.com/nestfs/nestfs/nfsserver/nfsclient"
	"github.com/nestfs/nestfs/test/must"
)

// Numbers from RFC 1813 appendix II and RFC 5531, not from the code under test.
const (
	test, lock, cancel, unlock, lockMessage, freeAll = 1, 2, 3, 4, 7, 23

	granted, denied, deniedNoLocks, blocked, gracePeriod, readOnly, staleHandle = 0, 1, 2, 3, 4, 6, 7

	success, procedureUnavailable, garbageArguments = 0, 3, 4

	xid    = 77
	cookie = "cookie"
)

func words(values ...uint32) []byte {
	var e xdr.Encoder
	e.Uint32s(values...)
	return e.Buf
}

func text(value string) []byte {
	var e xdr.Encoder
	e.Text(value)
	return e.Buf
}

func message(procedure uint32, args []byte) []byte {
	return append(words(xid, 0, 2, 100021, 4, procedure, 0, 0, 0, 0), args...)
}

func accepted(status uint32) []byte { return words(xid, 1, 0, 0, 0, status) }

// result is a whole reply to TEST, LOCK, CANCEL or UNLOCK.
func result(status uint32) []byte {
	return slices.Concat(accepted(success), text(cookie), words(status))
}

// heldBy is a whole reply to a TEST that meets a lock.
func heldBy(r request) []byte {
	e := xdr.Encoder{Buf: result(denied)}
	e.Bool(r.exclusive)
	e.Uint32(r.svid)
	e.Text("")
	e.Uint64(r.offset)
	e.Uint64(r.length)
	return e.Buf
}

type request struct {
	client           string
	svid             uint32
	offset, length   uint64
	exclusive, block bool
}

var (
	alice = request{client: "alice", svid: 1, exclusive: true}
	bob   = request{client: "bob", svid: 2, exclusive: true}
)

func (r request) at(offset, length uint64) request {
	r.offset, r.length = offset, length
	return r
}

func (r request) shared() request {
	r.exclusive = false
	return r
}

func (r request) blocking() request {
	r.block = true
	return r
}

func (r request) encode(procedure uint32, file nfsclient.Handle) []byte {
	e := xdr.Encoder{Buf: text(cookie)}
	if procedure == lock || procedure == cancel {
		e.Bool(r.block)
	}
	if procedure != unlock {
		e.Bool(r.exclusive)
	}
	e.Text(r.client)
	e.Text(string(file))
	e.Text("owner")
	e.Uint32(r.svid)
	e.Uint64(r.offset)
	e.Uint64(r.length)
	if procedure == lock {
		e.Uint32s(0, 1) // reclaim, state
	}
	return e.Buf
}

// A fixture is a server with one file. It is called by UDP, where a blocking
// LOCK is answered at once as it would be after its wait.
type fixture struct {
	*testing.T
	volume     *nfsserver.Volume
	client     *nfsclient.Client
	sock       net.Conn
	root, file nfsclient.Handle
}

func serve(t *testing.T, durability nfsserver.Durability) *fixture {
	server, err := nfsserver.Open(nfsserver.Config{Dir: t.TempDir(), Logger: slog.New(slog.DiscardHandler)})
	must.OK(t, err)
	t.Cleanup(func() { must.OK(t, server.Shutdown(context.Background())) })
	f := &fixture{T: t}
	f.volume, err = server.OpenVolume(nfsserver.VolumeConfig{Durability: durability})
	must.OK(t, err)
	must.OK(t, f.volume.Export("/", nfsserver.ExportOptions{}))
	port, err := server.Listen(nfsserver.NFS, "127.0.0.1", 0)
	must.OK(t, err)
	addr := fmt.Sprint("127.0.0.1:", port)

	f.client, err = nfsclient.Dial(t.Context(), addr, 0)
	must.OK(t, err)
	t.Cleanup(func() { f.client.Close() })
	f.root, err = f.client.Mount("/")
	must.OK(t, err)
	f.file, err = f.client.Create(f.root, "f", nfsclient.Settings{}, true)
	must.OK(t, err)
	f.sock, err = net.Dial("udp", addr)
	must.OK(t, err)
	t.Cleanup(func() { f.sock.Close() })
	return f
}

func (f *fixture) exchange(procedure uint32, args, want []byte) {
	f.Helper()
	must.OK(f.T, f.sock.SetDeadline(time.Now().Add(time.Minute)))
	_, err := f.sock.Write(message(procedure, args))
	must.OK(f.T, err)
	got := make([]byte, 2048)
	n, err := f.sock.Read(got)
	must.OK(f.T, err)
	if !bytes.Equal(got[:n], want) {
		f.Fatalf("procedure %d:\n got %x\nwant %x", procedure, got[:n], want)
	}
}

func (f *fixture) call(procedure uint32, r request, want []byte) {
	f.Helper()
	f.exchange(procedure, r.encode(procedure, f.file), want)
}

// rules runs each case on a new server, with and without synced locks.
func rules(t *testing.T, cases map[string]func(*fixture)) {
	for name, check := range cases {
		for _, durability := range []nfsserver.Durability{nfsserver.None, nfsserver.Strict} {
			t.Run(fmt.Sprint(name, "/", durability), func(t *testing.T) { check(serve(t, durability)) })
		}
	}
}

func TestTEST(t *testing.T) {
	rules(t, map[string]func(*fixture){
		"a free range is granted, and stays free": func(f *fixture) {
			f.call(test, alice, result(granted))
			f.call(test, bob, result(granted))
		},
		"a conflict names its holder": func(f *fixture) {
			f.call(lock, alice.at(10, 5), result(granted))
			f.call(test, bob.at(14, 1), heldBy(alice.at(10, 5)))
			f.call(test, bob.at(15, 0), result(granted))
		},
		"an owner is not in its own way": func(f *fixture) {
			f.call(lock, alice, result(granted))
			f.call(test, alice, result(granted))
		},
		"a shared lock keeps out only an exclusive one": func(f *fixture) {
			f.call(lock, alice.shared(), result(granted))
			f.call(test, bob.shared(), result(granted))
			f.call(test, bob, heldBy(alice.shared()))
		},
		"a length that passes the last offset reaches to the end": func(f *fixture) {
			f.call(lock, alice.at(10, math.MaxUint64), result(granted))
			f.call(test, bob.at(math.MaxUint64, 1), heldBy(alice.at(10, 0)))
			f.call(test, bob.at(0, 10), result(granted))
		},
	})
}

func TestLOCK(t *testing.T) {
	rules(t, map[string]func(*fixture){
		"a held range is denied to another client, and to another process": func(f *fixture) {
			f.call(lock, alice, result(granted))
			f.call(lock, request{client: bob.client, svid: alice.svid}, result(denied))
			f.call(lock, request{client: alice.client, svid: bob.svid}, result(denied))
		},
		"a repeated call is granted": func(f *fixture) {
			f.call(lock, alice, result(granted))
			f.call(lock, alice, result(granted))
		},
		"ranges that adjoin become one": func(f *fixture) {
			f.call(lock, alice.at(0, 5), result(granted))
			f.call(lock, alice.at(5, 5), result(granted))
			f.call(test, bob, heldBy(alice.at(0, 10)))
		},
		"a waiter is told to ask again": func(f *fixture) {
			f.call(lock, alice, result(granted))
			f.call(lock, bob.blocking(), result(gracePeriod))
		},
		"a waiter that holds part of the range is blocked, and keeps that part": func(f *fixture) {
			f.call(lock, alice.shared(), result(granted))
			f.call(lock, bob.shared(), result(granted))
			f.call(lock, bob.blocking(), result(blocked))
			f.call(test, alice, heldBy(bob.shared()))
		},
		"a read-only export has only shared locks": func(f *fixture) {
			must.OK(f.T, f.volume.Export("/read-only", nfsserver.ExportOptions{ReadOnly: true}))
			root, err := f.client.Mount("/read-only")
			must.OK(f.T, err)
			f.file, _, err = f.client.Lookup(root, "f")
			must.OK(f.T, err)
			f.call(lock, alice, result(readOnly))
			f.call(lock, alice.shared(), result(granted))
		},
		"a removed file is stale": func(f *fixture) {
			must.OK(f.T, f.client.Remove(f.root, "f"))
			f.call(lock, alice, result(staleHandle))
		},
	})
}

func TestCANCEL(t *testing.T) {
	rules(t, map[string]func(*fixture){
		"a lock that was not granted is cancelled": func(f *fixture) {
			f.call(lock, alice, result(granted))
			f.call(cancel, bob.blocking(), result(granted))
		},
		"it is too late for one that was, which stays held": func(f *fixture) {
			f.call(lock, alice.blocking(), result(granted))
			f.call(cancel, alice.blocking(), result(denied))
			f.call(test, bob, heldBy(alice))
		},
	})
}

func TestUNLOCK(t *testing.T) {
	rules(t, map[string]func(*fixture){
		"the middle of a lock leaves its ends": func(f *fixture) {
			f.call(lock, alice, result(granted))
			f.call(unlock, alice.at(10, 5), result(granted))
			f.call(test, bob.at(9, 2), heldBy(alice.at(0, 10)))
			f.call(test, bob.at(10, 5), result(granted))
			f.call(test, bob.at(14, 2), heldBy(alice.at(15, 0)))
		},
		"another owner's lock is left alone": func(f *fixture) {
			f.call(lock, alice, result(granted))
			f.call(unlock, bob, result(granted))
			f.call(test, bob, heldBy(alice))
		},
	})
}

func TestAFullFileRefusesMoreRanges(t *testing.T) {
	f := serve(t, nfsserver.Strict)
	const limit = 4096
	for i := range uint64(limit - 1) {
		f.call(lock, alice.at(10*i, 9), result(granted))
	}
	f.call(lock, alice.at(10*limit, 1), result(deniedNoLocks))
	f.call(unlock, alice.at(1, 1), result(granted))
	f.call(unlock, alice.at(11, 1), result(deniedNoLocks))
	f.call(unlock, alice, result(granted))
}

func TestAnExportThatIsGoneHasNothingToFree(t *testing.T) {
	f := serve(t, nfsserver.Strict)
	f.call(lock, alice, result(granted))
	f.volume.Unexport("/")
	f.call(test, alice, result(staleHandle))
	f.call(lock, alice, result(staleHandle))
	f.call(cancel, alice, result(granted))
	f.call(unlock, alice, result(granted))
}

func TestBadCallsAreRefused(t *testing.T) {
	f := serve(t, nfsserver.Strict)
	f.exchange(0, nil, accepted(success))
	f.call(lockMessage, alice, accepted(procedureUnavailable))
	f.call(lock, request{client: strings.Repeat("x", 256)}, accepted(garbageArguments))
	for _, procedure := range []uint32{test, lock, cancel, unlock} {
		args := alice.encode(procedure, f.file)
		f.exchange(procedure, args[:len(args)-4], accepted(garbageArguments))
	}
	f.call(test, bob, result(granted))
}

func TestFREEALLIsARestartNotice(t *testing.T) {
	var restarted []string
	program := nlm.New(nil, nil, nlm.Clients{
		Restarted: func(client string, _ netip.Addr) { restarted = append(restarted, client) },
	})
	server := rpc.NewServer(slog.New(slog.DiscardHandler), nil, program)
	defer func() { must.OK(t, server.Shutdown(t.Context())) }()
	for _, c := range []struct{ args, want []byte }{
		{append(text("alice"), words(3)...), accepted(success)},
		{text("bob"), accepted(garbageArguments)},
	} {
		got := server.Answer(message(freeAll, c.args), netip.IPv6Loopback(), netip.IPv6Loopback(), false)
		if !bytes.Equal(got, c.want) {
			t.Errorf("got %x, want %x", got, c.want)
		}
	}
	if !slices.Equal(restarted, []string{"alice"}) {
		t.Errorf("the notices were for %q", restarted)
	}
}
