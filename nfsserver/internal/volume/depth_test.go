//go:build linux

package volume

import (
	"os"
	"runtime"
	"testing"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/walker"
	"github.com/nestfs/nestfs/test/must"
)

// chain makes directories called d, each in the last, and returns them after the root.
func (f *fixture) chain(depth int) []inode.Ref {
	dirs := []inode.Ref{inode.Root}
	for i := range depth {
		dirs = append(dirs, f.dir(dirs[i], "d"))
	}
	return dirs
}

// Work is counted in allocations: opening a directory makes some, and each step of a route takes bytes.
type work struct{ count, bytes uint64 }

func allocations(do func()) work {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	do()
	runtime.ReadMemStats(&after)
	return work{after.Mallocs - before.Mallocs, after.TotalAlloc - before.TotalAlloc}
}

// workIsLinear checks that four times the depth takes about four times the work, and not
// sixteen. It is a little over four, as the last directories that were used are still open.
func workIsLinear(t *testing.T, measure func(f *fixture, dirs []inode.Ref) work) {
	at := func(depth int) work {
		f := open(t, &fixture{config: Config{Durability: None}})
		must.Receive(t, "the first walks", f.volume.tree.Walker.Request(walker.NamesOnly).Done)
		return measure(f, f.chain(depth))
	}
	shallow, deep := at(manyFiles), at(4*manyFiles)
	if deep.count > 8*shallow.count || deep.bytes > 8*shallow.bytes {
		t.Errorf("the work grows from %+v to %+v", shallow, deep)
	}
}

func TestRemovingAChainOfDirectoriesTakesLinearWork(t *testing.T) {
	workIsLinear(t, func(f *fixture, dirs []inode.Ref) work {
		return allocations(func() {
			for i := len(dirs) - 2; i >= 0; i-- {
				must.Get(f.Remove(dirs[i], "d", true))(t)
			}
		})
	})
}

// The walk leaves each level's other directory for its way back up, whichever it meets first.
func TestWalkingADeepTreeTakesLinearWork(t *testing.T) {
	workIsLinear(t, func(f *fixture, dirs []inode.Ref) work {
		for _, dir := range dirs {
			f.dir(dir, "a")
			f.dir(dir, "z")
		}
		return allocations(func() {
			w := f.volume.tree.Walker.Request(walker.WithSizes)
			w.Hurry()
			must.Receive(t, "the walk", w.Done)
			must.OK(t, w.Err)
		})
	})
}

func TestFindingAChainThatWasRenamedOnTheDiskTakesLinearWork(t *testing.T) {
	workIsLinear(t, func(f *fixture, dirs []inode.Ref) work {
		f.closeFiles()
		must.OK(t, os.Rename(f.path("d"), f.path("renamed")))
		return allocations(func() { must.Get(f.Stat(dirs[len(dirs)-1]))(t) })
	})
}
