//go:build linux

package clients

import (
	"log/slog"
	"math"
	"net/netip"
	"path/filepath"
	"testing"

	"github.com/nestfs/nestfs/nfsserver/internal/export"
	"github.com/nestfs/nestfs/nfsserver/internal/locks"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/test/must"
)

const (
	lease     = 10
	readWrite = wire.ShareRead | wire.ShareWrite
)

var (
	quiet       = slog.New(slog.DiscardHandler)
	here, there = netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2")
	channel     = wire.Channel{MaxRequest: 4096, MaxResponse: 4096, MaxCached: 1024, MaxOps: 8, Slots: 2}
	file        = fileNumber(1)
)

func fileNumber(n int) locks.File {
	return locks.File{Export: export.ID{1}, Ref: inode.Ref{Ino: uint64(n)}}
}

// A fixture is a table whose clock moves only in pass, and a lock manager with a real journal.
type fixture struct {
	*Table
	t       *testing.T
	journal string
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, journal: filepath.Join(t.TempDir(), "journal")}
	f.start()
	t.Cleanup(func() { must.OK(t, f.locks.Close()) })
	return f
}

func (f *fixture) start() {
	manager, err := locks.Open(f.journal, quiet)
	must.OK(f.t, err)
	f.Table = New(manager, lease*Tick, quiet)
}

// restart leaves only the journal.
func (f *fixture) restart() {
	must.OK(f.t, f.locks.Close())
	f.start()
}

// pass lets ticks go by, in each of which some clients are heard from.
func (f *fixture) pass(n ticks, heard ...*caller) {
	f.t.Helper()
	for range n {
		f.Advance()
		for _, c := range heard {
			must.OK(f.t, c.renew())
		}
	}
}

func (f *fixture) is(rule string, got, want error) {
	f.t.Helper()
	if got != want {
		f.t.Errorf("%s: got %v, want %v", rule, got, want)
	}
}

func (f *fixture) holds(rule string, want Counts, wantLocks int) {
	f.t.Helper()
	if held := len(f.locks.List()); f.Counts() != want || held != wantLocks {
		f.t.Errorf("%s: got %+v and %d locks, want %+v and %d", rule, f.Counts(), held, want, wantLocks)
	}
}

func (f *fixture) introduce(host string, boot uint64) Identity {
	f.t.Helper()
	id, err := f.ExchangeID(Introduction{Owner: []byte("Linux NFSv4.2 " + host), Verifier: boot})
	must.OK(f.t, err)
	return id
}

func sessionRequest(id Identity) SessionRequest {
	return SessionRequest{ClientID: id.ClientID, Sequence: id.Sequence, Fore: channel, Back: channel, From: here}
}

// A caller is a client with a session, in which it uses slot 0.
type caller struct {
	*Client
	f    *fixture
	last SlotUse
}

// reconnect returns a client that may still reclaim.
func (f *fixture) reconnect(host string, boot uint64, from netip.Addr) *caller {
	f.t.Helper()
	r := sessionRequest(f.introduce(host, boot))
	r.From = from
	grant, err := f.CreateSession(r)
	must.OK(f.t, err)
	return &caller{f.clients[r.ClientID], f, SlotUse{Session: grant.Session}}
}

func (f *fixture) connect(host string) *caller {
	f.t.Helper()
	c := f.reconnect(host, 1, here)
	must.OK(f.t, c.EndReclaim())
	return c
}

func (c *caller) begin() (Turn, error) {
	c.last.Sequence++
	return c.f.Begin(Sequence{SlotUse: c.last, MustKeep: true}, nil)
}

func (c *caller) renew() error {
	turn, err := c.begin()
	if err == nil {
		turn.End(nil)
	}
	return err
}

func (c *caller) open(f locks.File, access uint32) wire.StateID {
	c.f.t.Helper()
	id, err := c.Open(f, []byte("opener"), access)
	must.OK(c.f.t, err)
	return id
}

// lock opens a file and asks for all of it, exclusively. It fills in the rest of the request.
func (c *caller) lock(f locks.File, r LockRequest) (wire.StateID, error) {
	c.f.t.Helper()
	turn, err := c.begin()
	must.OK(c.f.t, err)
	defer turn.End(nil)
	r.Range, r.From = Range{File: f, Last: math.MaxUint64, Exclusive: true}, here
	r.State, r.Owner = c.open(f, readWrite), []byte("locker")
	id, _, err := turn.Lock(r)
	return id, err
}

func (c *caller) tryLock(f locks.File) error { return must.ErrOf(c.lock(f, LockRequest{})) }
func (c *caller) tryReclaim(f locks.File) error {
	return must.ErrOf(c.lock(f, LockRequest{Reclaim: true}))
}
