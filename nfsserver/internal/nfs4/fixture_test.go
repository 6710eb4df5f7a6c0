//go:build linux

package nfs4

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"path"
	"path/filepath"
	"testing"

	"github.com/nestfs/nestfs/nfsserver/internal/export"
	"github.com/nestfs/nestfs/nfsserver/internal/locks"
	"github.com/nestfs/nestfs/nfsserver/internal/nfs4/clients"
	"github.com/nestfs/nestfs/nfsserver/internal/receipts"
	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/internal/volume"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
	"github.com/nestfs/nestfs/test/must"
)

const (
	limit = 64 * inode.BlockSize
	lease = 10
)

var (
	identity = []byte("this server")
	quiet    = slog.New(slog.DiscardHandler)
)

// A fixture is the program, with a directory that holds the file f, the link l
// and the directory d, which holds the file e. It is exported as /export/a and,
// read-only, as /export/ro.
type fixture struct {
	t            testing.TB
	dir, journal string
	exports      export.Table
	a, readOnly  *export.Export
	receipts     *receipts.Book
	locks        *locks.Manager
	table        *clients.Table
	program      rpc.Program
}

func newFixture(t testing.TB) *fixture {
	f := &fixture{t: t, dir: t.TempDir(), journal: t.TempDir() + "/journal"}
	must.OK(f.t, os.Mkdir(f.dir+"/d", 0o755))
	f.put("f", "hello")
	f.put("d/e", "")
	must.OK(f.t, os.Symlink("f", f.dir+"/l"))
	must.OK(f.t, os.Chmod(f.dir, 0o755))
	pool, err := volume.NewPool()
	must.OK(f.t, err)
	t.Cleanup(pool.Close)
	f.receipts, err = receipts.Open(t.TempDir()+"/receipts", quiet)
	must.OK(f.t, err)
	t.Cleanup(func() { must.OK(f.t, f.receipts.Close()) })
	v, err := pool.Open(volume.Config{Dir: f.dir, Limit: limit, Receipts: f.receipts, Durability: volume.None})
	must.OK(f.t, err)
	t.Cleanup(v.Close)
	must.OK(f.t, v.Count(t.Context()))
	f.a = &export.Export{ID: export.ID{1}, Path: "/export/a", Volume: v}
	f.readOnly = &export.Export{ID: export.ID{2}, Path: "/export/ro", Volume: v, ReadOnly: true}
	must.OK(f.t, errors.Join(f.exports.Add(f.a), f.exports.Add(f.readOnly)))
	f.start()
	t.Cleanup(func() { must.OK(f.t, f.locks.Close()) })
	return f
}

func (f *fixture) start() {
	var err error
	f.locks, err = locks.Open(f.journal, quiet)
	must.OK(f.t, err)
	f.locks.Attach(f.a.ID, 1)
	f.locks.Attach(f.readOnly.ID, 1)
	f.table = clients.New(f.locks, lease*clients.Tick, quiet)
	f.program = New(Config{Exports: &f.exports, Clients: f.table, Receipts: f.receipts, Identity: identity, Log: quiet})
}

// restart leaves only the journal.
func (f *fixture) restart() {
	must.OK(f.t, f.locks.Close())
	f.start()
}

// pass lets seconds go by, in each of which some clients are heard from.
func (f *fixture) pass(seconds int, heard ...*client) {
	for range seconds {
		f.table.Advance()
		for _, c := range heard {
			c.do().is("a renewal")
		}
	}
}

func (f *fixture) need(has bool, what string) {
	f.t.Helper()
	if !has {
		must.Skip(f.t, "this test needs %s", what)
	}
}

func (f *fixture) put(name, content string) {
	must.OK(f.t, os.WriteFile(filepath.Join(f.dir, name), []byte(content), 0o644))
	must.OK(f.t, os.Chmod(filepath.Join(f.dir, name), 0o644)) // whatever the umask
}

func (f *fixture) holds(name, want string) {
	f.t.Helper()
	if got, err := os.ReadFile(filepath.Join(f.dir, name)); err != nil || string(got) != want {
		f.t.Errorf("%s holds %.40q (%v), want %.40q", name, got, err, want)
	}
}

// entry looks a path up in the store. The root's path is ".".
func (f *fixture) entry(name string) inode.Entry {
	f.t.Helper()
	c := f.a.As(volume.Cred{}, nil)
	dir, err := c.FindDir([]string{path.Dir(name)})
	must.OK(f.t, err)
	entry, _, err := c.Lookup(dir, path.Base(name))
	must.OK(f.t, err)
	return entry
}

func (f *fixture) handleIn(e *export.Export, name string) []byte {
	h := e.Handle(f.entry(name).Ref)
	return text(string(h[:]))
}

func (f *fixture) handle(name string) []byte { return f.handleIn(f.a, name) }

// at is PUTFH, and there is its success.
func (f *fixture) at(name string) []byte { return op(opPutFH, f.handle(name)) }

var there = did(opPutFH)

// changeFrom returns a function that gives a path's change_info4, from now until it is called.
func (f *fixture) changeFrom(name string) func() []byte {
	before := f.entry(name).Attr.Version
	return func() []byte {
		f.t.Helper()
		after := f.entry(name).Attr.Version
		if after == before {
			f.t.Errorf("the change attribute of %s has not changed", name)
		}
		return join(words(1), hypers(before, after))
	}
}

func (f *fixture) verifier() []byte {
	_, verifier, err := f.a.As(volume.Cred{}, nil).Commit(f.entry("f").Ref)
	must.OK(f.t, err)
	return hypers(verifier)
}

// A reply is all of a COMPOUND's.
type reply struct {
	t     testing.TB
	bytes []byte
	// sequence is the result that it should begin with, if any.
	sequence []byte
}

func request(minor uint32, ops ...[]byte) []byte {
	return join(text("tag"), words(minor, uint32(len(ops))), join(ops...))
}

func (f *fixture) serve(uid uint32, args []byte) reply {
	f.t.Helper()
	c := &rpc.Call{Procedure: 1, Cred: rpc.Cred{UID: uid, GID: uid}, Args: xdr.NewDecoder(args), Size: len(args)}
	must.OK(f.t, f.program.Serve(c))
	return reply{t: f.t, bytes: c.Reply.Buf}
}

// alone makes a call with no SEQUENCE but what ops hold.
func (f *fixture) alone(ops ...[]byte) reply { return f.serve(0, request(2, ops...)) }

// is compares the whole reply.
func (r reply) is(rule string, results ...[]byte) {
	r.t.Helper()
	if r.sequence != nil {
		results = append([][]byte{r.sequence}, results...)
	}
	status := results[len(results)-1][4:8]
	want := join(status, text("tag"), words(uint32(len(results))), join(results...))
	if !bytes.Equal(r.bytes, want) {
		r.t.Errorf("%s:\n got %.600x\nwant %.600x", rule, r.bytes, want)
	}
}

// chosen returns the bytes that begin an operation's results, where the server picks them at random.
func (r reply) chosen(number uint32, size int) []byte {
	r.t.Helper()
	const header = 16
	_, rest, found := bytes.Cut(r.bytes[header+len(r.sequence):], did(number))
	if !found || len(rest) < size {
		r.t.Fatalf("operation %d did not succeed: %x", number, r.bytes)
	}
	return rest[:size]
}

// A client has a session, in which it uses slot 0.
type client struct {
	f           *fixture
	id, session []byte
	sequence    uint32
	minor, uid  uint32
}

const slots = 2

var (
	usualChannel = channel(1<<20, 1<<20, 1024, 8, slots)
	backChannel  = channel(4096, 4096, 0, 2, 1)
	// callbacks name a program, and AUTH_SYS for uid 5 and gid 6.
	callbacks = join(words(0x4000_0000, 1, 1, 0), text("host"), words(5, 6, 0))
)

func exchangeID(host string, boot uint64, flags uint32) []byte {
	return op(opExchangeID, hypers(boot), text("Linux NFSv4.2 "+host), words(flags, 0, 0))
}

func createSession(id []byte, sequence, flags uint32, fore []byte) []byte {
	return op(opCreateSession, id, words(sequence, flags), fore, backChannel, callbacks)
}

// reconnect returns a client that may still reclaim.
func (f *fixture) reconnect(host string, boot uint64) *client {
	c := &client{f: f, minor: 2, id: f.alone(exchangeID(host, boot, 0)).chosen(opExchangeID, 8)}
	c.session = f.alone(createSession(c.id, 1, 0, usualChannel)).chosen(opCreateSession, 16)
	return c
}

func (f *fixture) connect(host string) *client {
	c := f.reconnect(host, 1)
	c.endReclaim()
	return c
}

func (c *client) endReclaim() {
	c.f.t.Helper()
	c.do(op(opReclaimComplete, words(0))).is("the end of reclaiming", did(opReclaimComplete))
}

func (c *client) sequenceOp(sequence, slot, cacheThis uint32) []byte {
	return op(opSequence, c.session, words(sequence, slot, slot, cacheThis))
}

func (c *client) sequenceResult(sequence, slot uint32) []byte {
	return did(opSequence, c.session, words(sequence, slot, slots-1, slots-1, 0))
}

func (c *client) do(ops ...[]byte) reply {
	c.f.t.Helper()
	c.sequence++
	r := c.f.serve(c.uid, request(c.minor, append([][]byte{c.sequenceOp(c.sequence, 0, 0)}, ops...)...))
	r.sequence = c.sequenceResult(c.sequence, 0)
	return r
}

// refused checks that an operation on a path fails with a status.
func (c *client) refused(rule, name string, operation []byte, status uint32) {
	c.f.t.Helper()
	c.do(c.f.at(name), operation).is(rule, there, join(operation[:4], words(status)))
}

func (c *client) isForgotten(rule string) {
	c.f.t.Helper()
	c.f.alone(c.sequenceOp(c.sequence+1, 0, 0)).is(rule, failed(opSequence, badSession))
}

func openOp(access uint32, rest ...[]byte) []byte {
	return op(opOpen, words(0, access, 0), hypers(0), text("owner"), join(rest...))
}

var byHandle, asBefore = words(0, 4), words(0, 1, 0)

// open returns the state id of an open.
func (c *client) open(name string, access uint32) []byte {
	c.f.t.Helper()
	return c.do(c.f.at(name), openOp(access, byHandle)).chosen(opOpen, 16)
}
