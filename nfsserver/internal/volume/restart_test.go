//go:build linux

package volume

import (
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/check"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/index"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/indexfile"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/ledger"
	"github.com/nestfs/nestfs/test/must"
)

func TestAfterAKillWhatWasStoredIsAnsweredBeforeTheWalk(t *testing.T) {
	f := open(t, &fixture{config: Config{Limit: 10 * inode.BlockSize}})
	dir := f.dir(f.dir(inode.Root, "a"), "b")
	stored, renamed, removed := f.file(dir, "stored"), f.file(dir, "old"), f.file(dir, "removed")
	f.pool.saveIndexes()
	must.OK(t, check.ErrOf2(f.Rename(dir, "old", inode.Root, "new")))
	f.pool.saveIndexes()
	late := f.file(dir, "late")
	f.kill()

	walk := f.stallWalk()
	c := f.impatient()
	check.Equal(t, "use", f.volume.Usage(),
		ledger.Usage{Limit: 10 * inode.BlockSize, Bytes: 5 * inode.BlockSize, Files: 5, Counted: true})
	check.Get(c.Stat(stored))(t)
	check.Get(c.Stat(renamed))(t)
	check.Equal(t, "a directory to mount", check.Get(c.FindDir([]string{"a", "b"}))(t), dir)
	must.OK(t, check.ErrOf2(c.Write(stored, 0, make([]byte, 2*inode.BlockSize), true)))
	check.Equal(t, "room", check.Get(c.Capacity())(t).FreeBytes, 4*inode.BlockSize)
	check.Get(c.Remove(dir, "removed", false))(t)
	check.Is(t, "a file removed since", check.ErrOf(c.Stat(removed)), unix.ESTALE)

	check.Is(t, "a file that was not stored", check.ErrOf(c.Stat(late)), unix.EAGAIN)
	check.Is(t, "a write that may not fit",
		check.ErrOf2(c.Write(stored, 0, make([]byte, 9*inode.BlockSize), false)), unix.EAGAIN)
	walk.resume()
	check.Get(f.Stat(late))(t)
	check.Is(t, "that write, once counted", f.write(stored, 0, 9*inode.BlockSize, false), unix.ENOSPC)
}

func TestWhatCallersSawDuringAFirstWalkIsStored(t *testing.T) {
	f := open(t, &fixture{})
	dir := f.dir(inode.Root, "d")
	file := f.file(dir, "f")
	f.kill()
	for _, lookUp := range []bool{true, false} {
		walk := f.stallWalk()
		if lookUp {
			must.OK(t, check.ErrOf2(f.Lookup(check.Get(f.FindDir([]string{"d"}))(t), "f")))
		}
		check.Get(f.impatient().Stat(file))(t)
		check.Equal(t, "counted", f.volume.Usage().Counted, false)
		f.pool.saveIndexes()
		walk.resume()
		f.kill()
	}
}

func TestAStoredIndexThatIsWrongCostsOnlyTime(t *testing.T) {
	for name, spoil := range map[string]func(path string, old []byte) error{
		"deleted":   func(path string, _ []byte) error { return os.Remove(path) },
		"cut short": func(path string, _ []byte) error { return os.Truncate(path, pageSize+9) },
		"stale":     func(path string, old []byte) error { return os.WriteFile(path, old, 0o600) },
		"garbled": func(path string, old []byte) error {
			old[50]++
			return os.WriteFile(path, old, 0o600)
		},
		"a directory": func(path string, _ []byte) error {
			os.Remove(path)
			return os.Mkdir(path, 0o700)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := open(t, &fixture{config: Config{Limit: 1000 * inode.BlockSize}})
			a, b := f.dir(inode.Root, "a"), f.dir(inode.Root, "b")
			gone := f.file(a, "gone")
			var refs []inode.Ref
			for i := range 400 {
				refs = append(refs, f.file(a, fmt.Sprint("file number ", i)))
			}
			f.pool.saveIndexes()
			old := check.Get(os.ReadFile(f.config.IndexFile))(t)
			must.OK(t, check.ErrOf2(f.Rename(a, "file number 0", b, "moved")))
			must.OK(t, check.ErrOf2(f.Rename(inode.Root, "a", b, "a")))
			check.Get(f.Remove(a, "gone", false))(t)
			refs = append(refs, f.file(a, "gone"), f.file(b, "new"))
			f.volume.Close()
			used := f.volume.Usage()

			must.OK(t, spoil(f.config.IndexFile, old))
			f.start()
			for _, ref := range refs {
				check.Equal(t, "a file", check.Get(f.Stat(ref))(t).Ino, ref.Ino)
			}
			check.Is(t, "a removed file", check.ErrOf(f.Stat(gone)), unix.ESTALE)
			f.count()
			check.Equal(t, "use", f.volume.Usage(), used)
		})
	}
}

func TestALoopInTheStoredIndexIsLeftToTheWalk(t *testing.T) {
	f := open(t, &fixture{})
	file := f.file(inode.Root, "f")
	f.kill()
	loop := indexfile.Saver{
		Path: f.config.IndexFile, RootSalt: f.volume.tree.Saver.RootSalt,
		Index: index.New(true), Ledger: &ledger.Ledger{}, Clock: &f.pool.clock,
	}
	itself := index.Sighting{Link: (&index.Node{Ino: file.Ino}).Link("f")}
	itself.Ino = file.Ino
	must.OK(t, check.ErrOf2(loop.Index.Record(&itself, 0)))
	loop.Save()
	stored := check.Get(loop.Reader())(t)
	defer stored.Close()
	entry, _ := stored.Find(file.Ino)
	check.Equal(t, "the stored entry", entry, index.Entry{Ino: file.Ino, Parent: file.Ino, Name: "f"})
	walk := f.stallWalk()
	check.Is(t, "before the walk", check.ErrOf(f.impatient().Stat(file)), unix.EAGAIN)
	walk.resume()
	check.Get(f.Stat(file))(t)
}

func TestTheStoredIndexStaysSmall(t *testing.T) {
	f := open(t, &fixture{})
	size := func() int64 { return check.Get(os.Stat(f.config.IndexFile))(t).Size() }
	f.file(inode.Root, "0")
	f.pool.saveIndexes()
	f.pool.saveIndexes()
	check.Equal(t, "its size, when nothing has changed", size(), pageSize)
	for i := range 2 * maxRuns {
		must.OK(t, check.ErrOf2(f.Rename(inode.Root, fmt.Sprint(i), inode.Root, fmt.Sprint(i+1))))
		f.pool.saveIndexes()
		check.Equal(t, "it is under 300 KiB", size() < 300<<10, true)
	}
	f.volume.Discard()
	check.Is(t, "once discarded", check.ErrOf(os.Stat(f.config.IndexFile)), os.ErrNotExist)
}
