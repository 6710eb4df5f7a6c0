//go:build linux

package volume

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/descriptors"
	"github.com/nestfs/nestfs/test/must"
)

// A fixture is a volume on a real directory, in a pool whose chores the test
// does by hand. Its Call is root's, and may wait for as long as it likes.
type fixture struct {
	Call
	t      *testing.T
	config Config
	source disk.Source // overrides what the file system offers

	pool  *Pool
	ahead atomic.Int64 // how far the pool's clock is ahead of the real one
	// Each runs before its system call, with the path of the file.
	beforeSync, beforeSyncfs, beforeRead atomic.Pointer[func(path string) error]
}

func open(t *testing.T, f *fixture) *fixture {
	t.Helper()
	f.t = t
	if f.config.Dir == "" {
		f.config.Dir = t.TempDir()
	}
	f.config.IndexFile = filepath.Join(t.TempDir(), "index")
	f.config.Log = slog.New(slog.DiscardHandler)
	f.start()
	t.Cleanup(func() { f.volume.Close() })
	f.count()
	return f
}

func runHook(hook *atomic.Pointer[func(string) error], fd int) error {
	run := hook.Load()
	if run == nil {
		return nil
	}
	path, _ := os.Readlink(disk.ProcPath(fd))
	return (*run)(path)
}

func (f *fixture) start() {
	f.t.Helper()
	now := func() time.Time { return time.Now().Add(time.Duration(f.ahead.Load())) }
	f.pool = must.Get(newPool(now, disk.SlowCalls{
		Fsync:  func(fd int) error { return runHook(&f.beforeSync, fd) },
		Syncfs: func(fd int) error { return runHook(&f.beforeSyncfs, fd) },
		Getdents: func(fd int, buf []byte) (int, error) {
			if err := runHook(&f.beforeRead, fd); err != nil {
				return 0, err
			}
			return unix.Getdents(fd, buf)
		},
	}))(f.t)
	traits, source, err := disk.Probe(f.config.Dir, f.config.Source)
	must.OK(f.t, err)
	if f.source != "" {
		source = f.source
	}
	f.Call = must.Get(f.pool.open(f.config, traits, source))(f.t).Enter(Terms{})
}

// kill ends the volume without storing anything more.
func (f *fixture) kill() { f.volume.shut() }

func (f *fixture) count() { must.OK(f.t, f.volume.Count(f.t.Context())) }

// neighbour opens another volume in the same pool.
func (f *fixture) neighbour() *fixture {
	other := &fixture{t: f.t, pool: f.pool, config: Config{Dir: f.t.TempDir()}}
	other.Call = must.Get(f.pool.Open(other.config))(f.t).Enter(Terms{})
	f.t.Cleanup(other.volume.Close)
	other.count()
	return other
}

// closeFiles makes the next call find its file by name.
func (f *fixture) closeFiles() { f.volume.tree.Files.CloseAll() }

func (f *fixture) openFile(ref inode.Ref) (*descriptors.File, error) {
	return f.volume.tree.Open(ref, f.patience)
}

func (f *fixture) path(name string) string { return filepath.Join(f.config.Dir, name) }

func (f *fixture) make(dir inode.Ref, name string, kind uint32) inode.Ref {
	f.t.Helper()
	entry, _, err := f.Create(dir, name, Spec{Type: kind})
	must.OK(f.t, err)
	return entry.Ref
}

func (f *fixture) file(dir inode.Ref, name string) inode.Ref { return f.make(dir, name, unix.S_IFREG) }

func (f *fixture) dir(dir inode.Ref, name string) inode.Ref { return f.make(dir, name, unix.S_IFDIR) }

func (f *fixture) write(ref inode.Ref, offset uint64, size int, stable bool) error {
	_, _, err := f.Write(ref, offset, make([]byte, size), stable)
	return err
}

// page lists up to size names after a cookie, without the dots.
func (f *fixture) page(dir inode.Ref, cookie uint64, size int) (names []string, next uint64, err error) {
	_, eof, err := f.ReadDir(dir, cookie, func(e DirEntry) bool {
		if len(names) == size {
			return false
		}
		if !inode.IsDot(e.Name) {
			names, next = append(names, e.Name), e.Cookie
		}
		return true
	})
	if eof {
		next = 0
	}
	return names, next, err
}

// A stall stops a system call on one path, until the test lets it go on.
type stall struct {
	reached chan struct{}
	resume  func()
}

func (f *fixture) stall(hook *atomic.Pointer[func(string) error], path string) stall {
	reached, resumed := make(chan struct{}), make(chan struct{})
	s := stall{reached, sync.OnceFunc(func() { close(resumed) })}
	announce := sync.OnceFunc(func() { close(reached) })
	hook.Store(new(func(called string) error {
		if called == path {
			announce()
			<-resumed
		}
		return nil
	}))
	f.t.Cleanup(s.resume)
	return s
}

// stallWalk restarts the volume, with a walk that does not get past the root.
func (f *fixture) stallWalk() stall {
	s := f.stall(&f.beforeRead, f.config.Dir)
	f.start()
	must.Receive(f.t, "the walk", s.reached)
	return s
}

// A waiter stands for a call on a connection.
type waiter struct {
	detached chan struct{}
	crowded  bool // it cannot be detached

	hasDetached atomic.Bool
}

// newWaiter returns one that has not been detached.
func newWaiter() *waiter { return &waiter{detached: make(chan struct{})} }

// Detach implements wait.Waiter.
func (w *waiter) Detach() bool {
	if !w.hasDetached.Swap(true) {
		close(w.detached)
	}
	return !w.crowded
}

// Context implements wait.Waiter.
func (*waiter) Context() context.Context { return context.Background() }

// impatient returns a Call that gets EAGAIN rather than wait for a walk.
func (f *fixture) impatient() Call {
	w := newWaiter()
	w.crowded = true
	return f.volume.Enter(Terms{Waiter: w})
}
