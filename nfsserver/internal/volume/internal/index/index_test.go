//go:build linux

package index

import (
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/test/must"
)

type testIndex struct {
	*Index
	t *testing.T
}

func newTestIndex(t *testing.T) *testIndex {
	return &testIndex{New(true), t}
}

func sightingOf(parent *Node, name string, ino uint64, mode, nlink uint32) *Sighting {
	return &Sighting{Link: Link{parent, name}, Stat: disk.Stat{Attr: inode.Attr{Ino: ino, Mode: mode, Nlink: nlink}}}
}

func (x *testIndex) see(parent *Node, name string, ino uint64, mode, nlink uint32) *Node {
	n, _, err := x.Record(sightingOf(parent, name, ino, mode, nlink), 1)
	must.OK(x.t, err)
	return n
}

func TestANodeStaysSmall(t *testing.T) { must.Equal(t, "bytes", unsafe.Sizeof(Node{}), 48) }

func TestOnlyKnowledgeMakesARefStale(t *testing.T) {
	x := newTestIndex(t)
	deleted, movedOut := x.see(x.Root, "a", 10, unix.S_IFREG, 1), x.see(x.Root, "b", 11, unix.S_IFREG, 1)
	x.see(x.Root, "c", 12, unix.S_IFREG, 1)
	x.Remove(deleted, true)
	x.Remove(movedOut, false)
	must.Is(t, "a file never seen", must.ErrOf(x.Find(inode.Ref{Ino: 9, Gen: 1})), ErrUnknown)
	must.Is(t, "a file that may come back", must.ErrOf(x.Find(movedOut.Ref())), ErrUnknown)
	must.Is(t, "a deleted file", must.ErrOf(x.Find(deleted.Ref())), unix.ESTALE)
	must.Is(t, "an earlier file with a number in use", must.ErrOf(x.Find(inode.Ref{Ino: 12, Gen: 2})), unix.ESTALE)
	x.SetComplete(true)
	must.Is(t, "a file that no walk found", must.ErrOf(x.Find(inode.Ref{Ino: 9, Gen: 1})), unix.ESTALE)
}

func TestASuccessorReplacesANode(t *testing.T) {
	x := newTestIndex(t)
	old := x.see(x.Root, "a", 10, unix.S_IFREG, 1)
	n, replaced, err := x.Record(sightingOf(x.Root, "b", 10, unix.S_IFREG, 1), 2)
	must.OK(t, err)
	must.Equal(t, "the replaced node", replaced, old)
	must.Equal(t, "paths", [2]string{x.Path(old.Ref()), x.Path(n.Ref())}, [2]string{"", "b"})
}

func TestAFileKeepsEveryName(t *testing.T) {
	x := newTestIndex(t)
	n := x.see(x.Root, "a", 10, unix.S_IFREG, 3)
	x.see(x.Root, "b", 10, unix.S_IFREG, 3)
	x.AddLink(n, Link{x.Root, "c"})
	x.AddLink(n, Link{x.Root, "c"})
	must.Equal(t, "further names", x.AliasCount(), 2)
	must.Equal(t, "named", x.RemoveLink(n, Link{x.Root, "b"}), true)
	must.OK(t, x.TryNextLink(n))
	must.Equal(t, "the path", x.Path(n.Ref()), "c")
	must.Is(t, "giving up the last name", x.TryNextLink(n), ErrMoved)

	x.AddLink(n, Link{x.Root, "d"})
	x.see(x.Root, "d", 10, unix.S_IFREG, 1)
	must.Equal(t, "further names of a file that has one", x.AliasCount(), 0)
	must.Equal(t, "named", x.RemoveLink(n, Link{x.Root, "d"}), false)
}

func TestNoDirectoryGetsBelowItself(t *testing.T) {
	x := newTestIndex(t)
	a := x.see(x.Root, "a", 10, unix.S_IFDIR, 2)
	b := x.see(a, "b", 11, unix.S_IFDIR, 2)
	file := x.see(b, "f", 12, unix.S_IFREG, 1)
	must.Is(t, "a sighting", must.ErrOf2(x.Record(sightingOf(b, "a", 10, unix.S_IFDIR, 2), 1)), ErrMoved)
	x.Move(a, Link{x.Root, "a"}, Link{b, "a"})
	must.Equal(t, "after a rename into itself", x.Path(file.Ref()), "a/b/f")
	x.Move(b, Link{a, "b"}, Link{x.Root, "c"})
	must.Equal(t, "after a proper rename", x.Path(file.Ref()), "c/f")
}

func TestANameGivenDuringASyncIsStillUnsynced(t *testing.T) {
	x := newTestIndex(t)
	n := x.see(x.Root, "a", 10, unix.S_IFREG, 1)
	links := x.UnsyncedLinks(n)
	x.Move(n, Link{x.Root, "a"}, Link{x.Root, "b"})
	x.MarkSynced(n, links)
	links = x.UnsyncedLinks(n)
	must.Equal(t, "the unsynced name", links[0].Name, "b")
	x.MarkSynced(n, links)
	must.Equal(t, "unsynced names", len(x.UnsyncedLinks(n)), 0)
}

func TestANodeIsQueuedOnceForEachSave(t *testing.T) {
	x := newTestIndex(t)
	n := x.see(x.Root, "a", 10, unix.S_IFREG, 1)
	x.Move(n, Link{x.Root, "a"}, Link{x.Root, "b"})
	must.Equal(t, "queued", len(x.TakeUnsaved()), 1)
	entry, _ := x.EntryToSave(n)
	must.Equal(t, "its entry", entry, Entry{10, 0, "b"})
	x.see(x.Root, "b", 10, unix.S_IFREG, 1)
	must.Equal(t, "queued, having been seen again", len(x.TakeUnsaved()), 0)
	x.Move(n, Link{x.Root, "b"}, Link{x.Root, "c"})
	must.Equal(t, "queued, having been renamed", len(x.TakeUnsaved()), 1)
}
