//go:build linux

package volume

import (
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/check"
	"github.com/nestfs/nestfs/test/must"
)

// The walk reads one of two directories first. As it turns to the other, all
// that the other holds moves to the one that has been read.
func TestADirectoryThatMovesDuringAWalkIsFound(t *testing.T) {
	for name, move := range map[string]func(f *fixture, from, to string) error{
		"on the disk": func(f *fixture, from, to string) error {
			return os.Rename(f.path(from+"/from-"+from), f.path(to+"/moved"))
		},
		"by a caller": func(f *fixture, from, to string) error {
			fromDir, _ := f.FindDir([]string{from})
			toDir, _ := f.FindDir([]string{to})
			return check.ErrOf2(f.Rename(fromDir, "from-"+from, toDir, "moved"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := open(t, &fixture{})
			var refs []inode.Ref
			for _, top := range []string{"a", "b"} {
				refs = append(refs, f.file(f.dir(f.dir(f.dir(inode.Root, top), "from-"+top), "below"), "f"))
			}
			f.kill()
			f.ahead.Store(int64(time.Hour)) // so that no directory is read again for being new

			started, moved := make(chan struct{}), make(chan error, 1)
			var first string
			f.beforeRead.Store(new(func(path string) error {
				<-started
				if top := filepath.Base(path); filepath.Dir(path) == f.config.Dir && first == "" {
					first = top
				} else if filepath.Dir(path) == f.config.Dir && top != first {
					f.beforeRead.Store(nil)
					time.Sleep(birthTick) // older kernels round a ctime too
					moved <- move(f, top, first)
				}
				return nil
			}))
			f.start()
			close(started)
			must.OK(t, check.Within(t, "the move", moved))
			f.count()
			for _, ref := range refs {
				check.Get(f.impatient().Stat(ref))(t)
			}
			check.Equal(t, "files", f.volume.Usage().Files, 8)
		})
	}
}

// As the walk turns to each directory of a chain, a caller moves the next one to the root.
func TestAWalkReadsDirectoriesThatEscapeEveryPass(t *testing.T) {
	const depth = 2 * maxPasses
	f := open(t, &fixture{})
	dirs := []inode.Ref{f.dir(inode.Root, "0")}
	for i := range depth {
		dirs = append(dirs, f.dir(dirs[i], strconv.Itoa(i+1)))
	}
	file := f.file(dirs[depth], "f")
	f.kill()

	started := make(chan struct{})
	moved := 0
	f.beforeRead.Store(new(func(path string) error {
		<-started
		if moved == depth || path != f.path(strconv.Itoa(moved)) {
			return nil
		}
		f.ahead.Add(int64(passTime))
		from := dirs[moved]
		moved++
		return check.ErrOf2(f.Rename(from, strconv.Itoa(moved), inode.Root, strconv.Itoa(moved)))
	}))
	f.start()
	close(started)
	f.count()
	check.Get(f.impatient().Stat(file))(t)
	check.Equal(t, "moves", moved, depth)
	check.Equal(t, "files", f.volume.Usage().Files, depth+2)
}

func TestOneLookInItsDirectoryFindsWhatWasRenamedThere(t *testing.T) {
	f := open(t, &fixture{})
	top := f.dir(inode.Root, "top")
	file, below := f.file(top, "f"), f.file(f.dir(top, "d"), "f")
	f.closeFiles()
	must.OK(t, os.Rename(f.path("top/f"), f.path("top/f.old")))
	must.OK(t, os.WriteFile(f.path("top/f"), nil, 0o600))
	must.OK(t, os.Rename(f.path("top/d"), f.path("top/e")))
	var walked atomic.Bool
	f.beforeRead.Store(new(func(path string) error {
		walked.CompareAndSwap(false, path == f.config.Dir)
		return nil
	}))
	check.Get(f.Stat(file))(t)
	check.Get(f.Stat(below))(t)
	check.Equal(t, "paths", f.volume.Path(file)+" "+f.volume.Path(below), "top/f.old top/e/f")
	check.Equal(t, "walked", walked.Load(), false)
}

func TestAReplacedFileIsSettledByAWalkThatStartsAtOnce(t *testing.T) {
	f := open(t, &fixture{})
	dir := f.dir(inode.Root, "d")
	replaced, moved := f.file(dir, "replaced"), f.file(dir, "moved")
	f.closeFiles()

	// The last walk seems to have taken an hour, and every turn is taken.
	f.beforeRead.Store(new(func(string) error {
		f.ahead.Add(int64(time.Hour))
		return nil
	}))
	check.Within(t, "a walk", f.volume.walker.request(namesOnly).Done)
	f.beforeRead.Store(nil)
	f.closeFiles()
	for range maxBackgroundWalks {
		f.pool.walkTurns <- struct{}{}
	}

	must.OK(t, os.Rename(f.path("d/moved"), f.path("elsewhere")))
	for _, name := range []string{"replaced", "moved"} {
		must.OK(t, os.WriteFile(f.path("new"), nil, 0o600))
		must.OK(t, os.Rename(f.path("new"), f.path("d/"+name)))
	}
	check.Get(f.Stat(moved))(t)
	check.Is(t, "the replaced file", check.ErrOf(f.Stat(replaced)), unix.ESTALE)
}

func TestAFileWithAMountOverItIsStale(t *testing.T) {
	f := open(t, &fixture{})
	covered, linked := f.file(inode.Root, "covered"), f.file(inode.Root, "linked")
	f.file(inode.Root, "cover")
	f.closeFiles()
	must.OK(t, os.Link(f.path("linked"), f.path("other name")))
	for _, name := range []string{"covered", "linked"} {
		if err := unix.Mount(f.path("cover"), f.path(name), "", unix.MS_BIND, ""); err != nil {
			t.Skipf("cannot mount here: %v", err)
		}
		t.Cleanup(func() { must.OK(t, unix.Unmount(f.path(name), unix.MNT_DETACH)) })
	}
	check.Is(t, "the covered file", check.ErrOf(f.Stat(covered)), unix.ESTALE)
	check.Get(f.Stat(linked))(t)

	f.stall(&f.beforeRead, f.config.Dir)
	check.Is(t, "a retry, which needs no walk", check.ErrOf(f.impatient().Stat(covered)), unix.ESTALE)
}

func TestAnUnreadableDirectoryCostsOnlyItself(t *testing.T) {
	f := open(t, &fixture{})
	inside, outside := f.file(f.dir(inode.Root, "bad"), "f"), f.file(f.dir(inode.Root, "good"), "f")
	f.kill()
	f.beforeRead.Store(new(func(path string) error {
		if path == f.path("bad") {
			return unix.EIO
		}
		return nil
	}))
	f.start()
	f.count()
	check.Get(f.Stat(outside))(t)
	f.beforeRead.Store(nil)
	check.Get(f.Stat(inside))(t)
}
