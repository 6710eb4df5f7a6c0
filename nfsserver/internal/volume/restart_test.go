//go:build linux

package volume

import (
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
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
	must.OK(t, must.ErrOf2(f.Rename(dir, "old", inode.Root, "new")))
	f.pool.saveIndexes()
	late := f.file(dir, "late")
	f.kill()

	walk := f.stallWalk()
	c := f.impatient()
	must.Equal(t, "use", f.volume.Usage(),
		ledger.Usage{Limit: 10 * inode.BlockSize, Bytes: 5 * inode.BlockSize, Files: 5, Counted: true})
	must.Get(c.Stat(stored))(t)
	must.Get(c.Stat(renamed))(t)
	must.Equal(t, "a directory to mount", must.Get(c.FindDir([]string{"a", "b"}))(t), dir)
	must.OK(t, must.ErrOf2(c.Write(stored, 0, make([]byte, 2*inode.BlockSize), true)))
	must.Equal(t, "room", must.Get(c.Capacity())(t).FreeBytes, 4*inode.BlockSize)
	must.Get(c.Remove(dir, "removed", false))(t)
	must.Is(t, "a file removed since", must.ErrOf(c.Stat(removed)), unix.ESTALE)

	must.Is(t, "a file that was not stored", must.ErrOf(c.Stat(late)), unix.EAGAIN)
	must.Is(t, "a write that may not fit",
		must.ErrOf2(c.Write(stored, 0, make([]byte, 9*inode.BlockSize), false)), unix.EAGAIN)
	walk.resume()
	must.Get(f.Stat(late))(t)
	must.Is(t, "that write, once counted", f.write(stored, 0, 9*inode.BlockSize, false), unix.ENOSPC)
}

func TestWhatCallersSawDuringAFirstWalkIsStored(t *testing.T) {
	f := open(t, &fixture{})
	dir := f.dir(inode.Root, "d")
	file := f.file(dir, "f")
	f.kill()
	for _, lookUp := range []bool{true, false} {
		walk := f.stallWalk()
		if lookUp {
			must.OK(t, must.ErrOf2(f.Lookup(must.Get(f.FindDir([]string{"d"}))(t), "f")))
		}
		must.Get(f.impatient().Stat(file))(t)
		must.Equal(t, "counted", f.volume.Usage().Counted, false)
		f.pool.saveIndexes()
		walk.resume()
		f.kill()
	}
}

func TestAStoredIndexThatIsWrongCostsOnlyTime(t *testing.T) {
	for name, spoil := range map[string]func(path string, old []byte) error{
		"deleted":   func(path string, _ []byte) error { return os.Remove(path) },
		"cut short": func(path string, old []byte) error { return os.Truncate(path, int64(len(old)/2+9)) },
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
			old := must.Get(os.ReadFile(f.config.IndexFile))(t)
			must.OK(t, must.ErrOf2(f.Rename(a, "file number 0", b, "moved")))
			must.OK(t, must.ErrOf2(f.Rename(inode.Root, "a", b, "a")))
			must.Get(f.Remove(a, "gone", false))(t)
			refs = append(refs, f.file(a, "gone"), f.file(b, "new"))
			f.volume.Close()
			used := f.volume.Usage()

			must.OK(t, spoil(f.config.IndexFile, old))
			f.start()
			for _, ref := range refs {
				must.Equal(t, "a file", must.Get(f.Stat(ref))(t).Ino, ref.Ino)
			}
			must.Is(t, "a removed file", must.ErrOf(f.Stat(gone)), unix.ESTALE)
			f.count()
			must.Equal(t, "use", f.volume.Usage(), used)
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
	must.OK(t, must.ErrOf2(loop.Index.Record(&itself, 0)))
	loop.Save()
	stored := must.Get(loop.Reader())(t)
	defer stored.Close()
	entry, _ := stored.Find(file.Ino)
	must.Equal(t, "the stored entry", entry, index.Entry{Ino: file.Ino, Parent: file.Ino, Name: "f"})
	walk := f.stallWalk()
	must.Is(t, "before the walk", must.ErrOf(f.impatient().Stat(file)), unix.EAGAIN)
	walk.resume()
	must.Get(f.Stat(file))(t)
}

func TestADiscardedVolumeLeavesNoStoredIndex(t *testing.T) {
	f := open(t, &fixture{})
	f.pool.saveIndexes()
	must.Get(os.Stat(f.config.IndexFile))(t)
	f.volume.Discard()
	must.Is(t, "once discarded", must.ErrOf(os.Stat(f.config.IndexFile)), os.ErrNotExist)
}
