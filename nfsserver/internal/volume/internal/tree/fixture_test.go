//go:build linux

package tree

import (
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/clock"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/descriptors"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/listing"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/walker"
	"github.com/nestfs/nestfs/nfsserver/internal/wait"
	"github.com/nestfs/nestfs/test/must"
)

// A fixture is a tree on a real directory. The test makes its files directly on the disk.
type fixture struct {
	*Tree
	t     *testing.T
	top   string
	ahead atomic.Int64 // how far the tree's clock is ahead of the real one
	// beforeRead runs before a directory is read, with its path.
	beforeRead atomic.Pointer[func(path string) error]
}

func open(t *testing.T) *fixture {
	f := &fixture{t: t, top: t.TempDir()}
	f.start()
	t.Cleanup(f.stop)
	f.count()
	return f
}

func (f *fixture) start() {
	traits, source, err := disk.Probe(f.top, "")
	must.OK(f.t, err)
	c := &clock.Clock{Now: func() time.Time { return time.Now().Add(time.Duration(f.ahead.Load())) }}
	kernel := &disk.SlowCalls{Getdents: func(fd int, buf []byte) (int, error) {
		if hook := f.beforeRead.Load(); hook != nil {
			path, _ := os.Readlink(disk.ProcPath(fd))
			if err := (*hook)(path); err != nil {
				return 0, err
			}
		}
		return unix.Getdents(fd, buf)
	}}
	f.Tree = must.Get(New(Config{
		Dir: f.top, Hidden: "hidden", Source: source, Traits: traits, Log: slog.New(slog.DiscardHandler),
		Clock: c, Descriptors: descriptors.New(c, kernel), Listings: listing.New(c),
		WalkTurns: make(chan struct{}, walker.MaxBackground), FailureLog: &rate.Sometimes{},
	}))(f.t)
}

func (f *fixture) stop() {
	f.Walker.Stop()
	f.Files.CloseAll()
}

func (f *fixture) count() {
	if walk := f.Counting(); walk != nil {
		must.Receive(f.t, "the count", walk.Done)
		must.OK(f.t, walk.Err)
	}
}

func (f *fixture) path(name string) string { return filepath.Join(f.Dir, name) }

func (f *fixture) make(dir inode.Ref, name string, make func(dirFD int) error) inode.Ref {
	parent := must.Get(f.Open(dir, wait.Patience{}))(f.t)
	defer parent.Release()
	must.OK(f.t, make(parent.FD))
	return must.Get(f.Child(parent, name))(f.t).Ref
}

func (f *fixture) file(dir inode.Ref, name string) inode.Ref {
	return f.make(dir, name, func(fd int) error { return unix.Mknodat(fd, name, unix.S_IFREG|0o600, 0) })
}

func (f *fixture) dir(dir inode.Ref, name string) inode.Ref {
	return f.make(dir, name, func(fd int) error { return unix.Mkdirat(fd, name, 0o700) })
}

// chain makes directories called d, each in the last, and returns them after the root.
func (f *fixture) chain(depth int) []inode.Ref {
	dirs := []inode.Ref{inode.Root}
	for i := range depth {
		dirs = append(dirs, f.dir(dirs[i], "d"))
	}
	return dirs
}

func (f *fixture) stat(ref inode.Ref) (inode.Attr, error) {
	file, err := f.Open(ref, wait.Patience{})
	if err != nil {
		return inode.Attr{}, err
	}
	defer file.Release()
	return f.Attr(file)
}
