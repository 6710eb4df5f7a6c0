//go:build linux

package tree

import (
	"os"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/walker"
	"github.com/nestfs/nestfs/nfsserver/internal/wait"
	"github.com/nestfs/nestfs/test/must"
)

func TestOneLookInItsDirectoryFindsWhatWasRenamedThere(t *testing.T) {
	f := open(t)
	top := f.dir(inode.Root, "top")
	file, below := f.file(top, "f"), f.file(f.dir(top, "d"), "f")
	f.Files.CloseAll()
	must.OK(t, os.Rename(f.path("top/f"), f.path("top/f.old")))
	must.OK(t, os.WriteFile(f.path("top/f"), nil, 0o600))
	must.OK(t, os.Rename(f.path("top/d"), f.path("top/e")))
	var walked atomic.Bool
	f.beforeRead.Store(new(func(path string) error {
		walked.CompareAndSwap(false, path == f.Dir)
		return nil
	}))
	must.Get(f.stat(file))(t)
	must.Get(f.stat(below))(t)
	must.Equal(t, "paths", f.Index.Path(file)+" "+f.Index.Path(below), "top/f.old top/e/f")
	must.Equal(t, "walked", walked.Load(), false)
}

func TestAReplacedFileIsSettledByAWalkThatStartsAtOnce(t *testing.T) {
	f := open(t)
	dir := f.dir(inode.Root, "d")
	replaced, moved := f.file(dir, "replaced"), f.file(dir, "moved")
	f.Files.CloseAll()

	// The last walk seems to have taken an hour, and every turn is taken.
	f.beforeRead.Store(new(func(string) error {
		f.ahead.Add(int64(time.Hour))
		return nil
	}))
	must.Receive(t, "a walk", f.Walker.Request(walker.NamesOnly).Done)
	f.beforeRead.Store(nil)
	f.Files.CloseAll()
	for range walker.MaxBackground {
		f.WalkTurns <- struct{}{}
	}

	must.OK(t, os.Rename(f.path("d/moved"), f.path("elsewhere")))
	for _, name := range []string{"replaced", "moved"} {
		must.OK(t, os.WriteFile(f.path("new"), nil, 0o600))
		must.OK(t, os.Rename(f.path("new"), f.path("d/"+name)))
	}
	must.Get(f.stat(moved))(t)
	must.Is(t, "the replaced file", must.ErrOf(f.stat(replaced)), unix.ESTALE)
}

func TestAFileWithAMountOverItIsStale(t *testing.T) {
	f := open(t)
	covered, linked := f.file(inode.Root, "covered"), f.file(inode.Root, "linked")
	f.file(inode.Root, "cover")
	f.Files.CloseAll()
	must.OK(t, os.Link(f.path("linked"), f.path("other name")))
	for _, name := range []string{"covered", "linked"} {
		if err := unix.Mount(f.path("cover"), f.path(name), "", unix.MS_BIND, ""); err != nil {
			must.Skip(t, "cannot mount here: %v", err)
		}
		t.Cleanup(func() { must.OK(t, unix.Unmount(f.path(name), unix.MNT_DETACH)) })
	}
	must.Is(t, "the covered file", must.ErrOf(f.stat(covered)), unix.ESTALE)
	must.Get(f.stat(linked))(t)

	f.beforeRead.Store(new(func(string) error {
		<-t.Context().Done()
		return nil
	}))
	must.Is(t, "a retry, which needs no walk",
		must.ErrOf(f.Open(covered, wait.Patience{Impatient: true})), unix.ESTALE)
}

func TestAnUnreadableDirectoryCostsOnlyItself(t *testing.T) {
	f := open(t)
	inside, outside := f.file(f.dir(inode.Root, "bad"), "f"), f.file(f.dir(inode.Root, "good"), "f")
	f.stop()
	f.beforeRead.Store(new(func(path string) error {
		if path == f.path("bad") {
			return unix.EIO
		}
		return nil
	}))
	f.start()
	f.count()
	must.Get(f.stat(outside))(t)
	f.beforeRead.Store(nil)
	must.Get(f.stat(inside))(t)
}
