//go:build linux

package nfs3

import (
	"bytes"
	"log/slog"
	"os"
	"path"
	"path/filepath"
	"slices"
	"testing"

	gonfs "github.com/willscott/go-nfs"
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/export"
	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/internal/volume"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
	"github.com/nestfs/nestfs/test/must"
)

// The statuses, as RFC 1813 section 2.6 numbers them.
const (
	ok, perm, noEnt, exist, xDev, notDir, isDir, inval = 0, 1, 2, 17, 18, 20, 21, 22
	fBig, noSpc, roFS, nameTooLong, notEmpty, stale    = 27, 28, 30, 63, 66, 70
	badHandle, notSync, tooSmall, badType              = 10001, 10002, 10005, 10007
)

// The values of stable_how.
const unstable, fileSync = 0, 2

// An optional value is preceded by one of these.
const absent, present = 0, 1

const limit = 16 * inode.BlockSize

var rootCred volume.Cred

// A fixture is the program, with one export of a directory that holds the file
// f, the link l and the directory d, which holds the file e. What replies should
// say of files comes from lstat, and not from the store.
type fixture struct {
	t       *testing.T
	dir     string
	export  *export.Export
	program rpc.Program
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, dir: t.TempDir()}
	must.OK(f.t, os.WriteFile(f.dir+"/f", []byte("hello"), 0o644))
	must.OK(f.t, os.Symlink("f", f.dir+"/l"))
	must.OK(f.t, os.Mkdir(f.dir+"/d", 0o755))
	must.OK(f.t, os.WriteFile(f.dir+"/d/e", nil, 0o644))
	must.OK(f.t, os.Chmod(f.dir+"/d/e", 0o644)) // whatever the umask
	pool, err := volume.NewPool()
	must.OK(f.t, err)
	t.Cleanup(pool.Close)
	v, err := pool.Open(volume.Config{Dir: f.dir, Limit: limit, Durability: volume.None})
	must.OK(f.t, err)
	t.Cleanup(v.Close)
	must.OK(f.t, v.Count(t.Context()))
	var exports export.Table
	f.export = &export.Export{ID: export.ID{1}, Path: "/", Name: func() string { return "test" }, Volume: v}
	must.OK(f.t, exports.Add(f.export))
	f.program = New(&exports, slog.New(slog.DiscardHandler))
	return f
}

func (f *fixture) serve(procedure gonfs.NFSProcedure, args ...[]byte) ([]byte, error) {
	c := &rpc.Call{Version: 3, Procedure: uint32(procedure), Args: xdr.NewDecoder(slices.Concat(args...))}
	err := f.program.Serve(c)
	return c.Reply.Buf, err
}

// call makes a call as root, and returns the whole reply.
func (f *fixture) call(procedure gonfs.NFSProcedure, args ...[]byte) []byte {
	f.t.Helper()
	reply, err := f.serve(procedure, args...)
	must.OK(f.t, err)
	return reply
}

func (f *fixture) expect(rule string, reply []byte, parts ...[]byte) {
	f.t.Helper()
	if want := slices.Concat(parts...); !bytes.Equal(reply, want) {
		f.t.Errorf("%s:\n got %x\nwant %x", rule, reply, want)
	}
}

func words(values ...uint32) []byte {
	var e xdr.Encoder
	e.Uint32s(values...)
	return e.Buf
}

func hypers(values ...uint64) []byte {
	var e xdr.Encoder
	for _, v := range values {
		e.Uint64(v)
	}
	return e.Buf
}

func text(s string) []byte {
	var e xdr.Encoder
	e.Text(s)
	return e.Buf
}

func timeOf(t unix.Timespec) []byte { return words(uint32(t.Sec), uint32(t.Nsec)) }

// withMode is a sattr3 that sets only the mode.
func withMode(mode uint32) []byte { return words(present, mode, absent, absent, absent, 0, 0) }

// withSize is a sattr3 that sets only the size.
func withSize(size uint64) []byte {
	return slices.Concat(words(absent, absent, absent, present), hypers(size), words(0, 0))
}

func (f *fixture) handleOf(ref inode.Ref) []byte {
	h := f.export.Handle(ref)
	return text(string(h[:]))
}

// handle returns the nfs_fh3 of a path in the volume. The root's path is ".".
func (f *fixture) handle(name string) []byte { return f.handleOf(f.ref(name)) }

func (f *fixture) ref(name string) inode.Ref {
	f.t.Helper()
	c := f.export.As(rootCred, nil)
	dir, err := c.FindDir([]string{path.Dir(name)})
	must.OK(f.t, err)
	entry, _, err := c.Lookup(dir, path.Base(name))
	must.OK(f.t, err)
	return entry.Ref
}

// dirop returns the diropargs3 of a path.
func (f *fixture) dirop(name string) []byte {
	return slices.Concat(f.handle(path.Dir(name)), text(path.Base(name)))
}

func (f *fixture) lstat(name string) (st unix.Stat_t) {
	f.t.Helper()
	must.OK(f.t, unix.Lstat(filepath.Join(f.dir, name), &st))
	if name == "." {
		st.Ino = 1
	}
	return st
}

func (f *fixture) fattr(name string) []byte {
	f.t.Helper()
	st := f.lstat(name)
	kind := map[uint32]uint32{unix.S_IFREG: 1, unix.S_IFDIR: 2, unix.S_IFLNK: 5, unix.S_IFSOCK: 6, unix.S_IFIFO: 7}
	return slices.Concat(
		words(kind[st.Mode&unix.S_IFMT], st.Mode&0o7777, uint32(st.Nlink), st.Uid, st.Gid),
		hypers(uint64(st.Size), uint64(st.Blocks)*512, 0, f.export.FSID, st.Ino),
		timeOf(st.Atim), timeOf(st.Mtim), timeOf(st.Ctim),
	)
}

// after returns the post_op_attr of a path as it is now.
func (f *fixture) after(name string) []byte { return slices.Concat(words(present), f.fattr(name)) }

// before returns the pre_op_attr of a path as it is now.
func (f *fixture) before(name string) []byte {
	st := f.lstat(name)
	return slices.Concat(words(present), hypers(uint64(st.Size)), timeOf(st.Mtim), timeOf(st.Ctim))
}

// unchanged returns the wcc_data of a path that a call has left alone.
func (f *fixture) unchanged(name string) []byte { return slices.Concat(f.before(name), f.after(name)) }
