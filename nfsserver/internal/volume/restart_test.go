//go:build linux

package volume

import (
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/must"
)

func TestAfterAKillWhatWasStoredIsAnsweredBeforeTheWalk(t *testing.T) {
	f := open(t, &fixture{config: Config{Limit: 10 * BlockSize}})
	dir := f.dir(f.dir(Root, "a"), "b")
	stored, renamed, removed := f.file(dir, "stored"), f.file(dir, "old"), f.file(dir, "removed")
	f.pool.saveIndexes()
	must.OK(t, errOf2(f.Rename(dir, "old", Root, "new")))
	f.pool.saveIndexes()
	late := f.file(dir, "late")
	f.kill()

	walk := f.stallWalk()
	c := f.impatient()
	equal(t, "use", f.volume.Usage(), Usage{10 * BlockSize, 5 * BlockSize, 5, true})
	get(c.Stat(stored))(t)
	get(c.Stat(renamed))(t)
	equal(t, "a directory to mount", get(c.FindDir([]string{"a", "b"}))(t), dir)
	must.OK(t, errOf2(c.Write(stored, 0, make([]byte, 2*BlockSize), true)))
	equal(t, "room", get(c.Capacity())(t).FreeBytes, 4*BlockSize)
	get(c.Remove(dir, "removed", false))(t)
	is(t, "a file removed since", errOf(c.Stat(removed)), unix.ESTALE)

	is(t, "a file that was not stored", errOf(c.Stat(late)), unix.EAGAIN)
	is(t, "a write that may not fit", errOf2(c.Write(stored, 0, make([]byte, 9*BlockSize), false)), unix.EAGAIN)
	walk.resume()
	get(f.Stat(late))(t)
	is(t, "that write, once counted", f.write(stored, 0, 9*BlockSize, false), unix.ENOSPC)
}

func TestWhatCallersSawDuringAFirstWalkIsStored(t *testing.T) {
	f := open(t, &fixture{})
	dir := f.dir(Root, "d")
	file := f.file(dir, "f")
	f.kill()
	for _, lookUp := range []bool{true, false} {
		walk := f.stallWalk()
		if lookUp {
			must.OK(t, errOf2(f.Lookup(get(f.FindDir([]string{"d"}))(t), "f")))
		}
		get(f.impatient().Stat(file))(t)
		equal(t, "counted", f.volume.Usage().Counted, false)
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
			f := open(t, &fixture{config: Config{Limit: 1000 * BlockSize}})
			a, b := f.dir(Root, "a"), f.dir(Root, "b")
			gone := f.file(a, "gone")
			var refs []Ref
			for i := range 400 {
				refs = append(refs, f.file(a, fmt.Sprint("file number ", i)))
			}
			f.pool.saveIndexes()
			old := get(os.ReadFile(f.config.IndexFile))(t)
			must.OK(t, errOf2(f.Rename(a, "file number 0", b, "moved")))
			must.OK(t, errOf2(f.Rename(Root, "a", b, "a")))
			get(f.Remove(a, "gone", false))(t)
			refs = append(refs, f.file(a, "gone"), f.file(b, "new"))
			f.volume.Close()
			used := f.volume.Usage()

			must.OK(t, spoil(f.config.IndexFile, old))
			f.start()
			for _, ref := range refs {
				equal(t, "a file", get(f.Stat(ref))(t).Ino, ref.Ino)
			}
			is(t, "a removed file", errOf(f.Stat(gone)), unix.ESTALE)
			f.count()
			equal(t, "use", f.volume.Usage(), used)
		})
	}
}

func TestALoopInTheStoredIndexIsLeftToTheWalk(t *testing.T) {
	f := open(t, &fixture{})
	file := f.file(Root, "f")
	f.kill()
	f.volume.saver.file().mustAppend(t, 0, storedEntry{file.Ino, file.Ino, "f"})
	walk := f.stallWalk()
	is(t, "before the walk", errOf(f.impatient().Stat(file)), unix.EAGAIN)
	walk.resume()
	get(f.Stat(file))(t)
}

func TestTheStoredIndexStaysSmall(t *testing.T) {
	f := open(t, &fixture{})
	size := func() int64 { return get(os.Stat(f.config.IndexFile))(t).Size() }
	f.file(Root, "0")
	f.pool.saveIndexes()
	f.pool.saveIndexes()
	equal(t, "its size, when nothing has changed", size(), pageSize)
	for i := range 2 * maxRuns {
		must.OK(t, errOf2(f.Rename(Root, fmt.Sprint(i), Root, fmt.Sprint(i+1))))
		f.pool.saveIndexes()
		equal(t, "it is under 300 KiB", size() < 300<<10, true)
	}
	f.volume.Discard()
	is(t, "once discarded", errOf(os.Stat(f.config.IndexFile)), os.ErrNotExist)
}
