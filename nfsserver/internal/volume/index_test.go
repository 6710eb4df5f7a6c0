//go:build linux

package volume

import (
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/check"
	"github.com/nestfs/nestfs/test/must"
)

type testIndex struct {
	index
	t *testing.T
}

func newTestIndex(t *testing.T) *testIndex {
	x := &testIndex{t: t}
	x.init(true)
	return x
}

func sightingOf(parent *node, name string, ino uint64, mode, nlink uint32) *sighting {
	return &sighting{link: link{parent, name}, Stat: disk.Stat{Attr: inode.Attr{Ino: ino, Mode: mode, Nlink: nlink}}}
}

func (x *testIndex) see(parent *node, name string, ino uint64, mode, nlink uint32) *node {
	n, _, err := x.record(sightingOf(parent, name, ino, mode, nlink), 1)
	must.OK(x.t, err)
	return n
}

func TestANodeStaysSmall(t *testing.T) { check.Equal(t, "bytes", unsafe.Sizeof(node{}), 48) }

func TestOnlyKnowledgeMakesARefStale(t *testing.T) {
	x := newTestIndex(t)
	deleted, movedOut := x.see(x.root, "a", 10, unix.S_IFREG, 1), x.see(x.root, "b", 11, unix.S_IFREG, 1)
	x.see(x.root, "c", 12, unix.S_IFREG, 1)
	x.remove(deleted, true)
	x.remove(movedOut, false)
	check.Is(t, "a file never seen", check.ErrOf(x.find(inode.Ref{Ino: 9, Gen: 1})), errUnknown)
	check.Is(t, "a file that may come back", check.ErrOf(x.find(movedOut.ref())), errUnknown)
	check.Is(t, "a deleted file", check.ErrOf(x.find(deleted.ref())), unix.ESTALE)
	check.Is(t, "an earlier file with a number in use", check.ErrOf(x.find(inode.Ref{Ino: 12, Gen: 2})), unix.ESTALE)
	x.setComplete(true)
	check.Is(t, "a file that no walk found", check.ErrOf(x.find(inode.Ref{Ino: 9, Gen: 1})), unix.ESTALE)
}

func TestASuccessorReplacesANode(t *testing.T) {
	x := newTestIndex(t)
	old := x.see(x.root, "a", 10, unix.S_IFREG, 1)
	n, replaced, err := x.record(sightingOf(x.root, "b", 10, unix.S_IFREG, 1), 2)
	must.OK(t, err)
	check.Equal(t, "the replaced node", replaced, old)
	check.Equal(t, "paths", [2]string{x.path(old.ref()), x.path(n.ref())}, [2]string{"", "b"})
}

func TestAFileKeepsEveryName(t *testing.T) {
	x := newTestIndex(t)
	n := x.see(x.root, "a", 10, unix.S_IFREG, 3)
	x.see(x.root, "b", 10, unix.S_IFREG, 3)
	x.addLink(n, link{x.root, "c"})
	x.addLink(n, link{x.root, "c"})
	check.Equal(t, "further names", x.aliasCount(), 2)
	check.Equal(t, "named", x.removeLink(n, link{x.root, "b"}), true)
	must.OK(t, x.tryNextLink(n))
	check.Equal(t, "the path", x.path(n.ref()), "c")
	check.Is(t, "giving up the last name", x.tryNextLink(n), errMoved)

	x.addLink(n, link{x.root, "d"})
	x.see(x.root, "d", 10, unix.S_IFREG, 1)
	check.Equal(t, "further names of a file that has one", x.aliasCount(), 0)
	check.Equal(t, "named", x.removeLink(n, link{x.root, "d"}), false)
}

func TestNoDirectoryGetsBelowItself(t *testing.T) {
	x := newTestIndex(t)
	a := x.see(x.root, "a", 10, unix.S_IFDIR, 2)
	b := x.see(a, "b", 11, unix.S_IFDIR, 2)
	file := x.see(b, "f", 12, unix.S_IFREG, 1)
	check.Is(t, "a sighting", check.ErrOf2(x.record(sightingOf(b, "a", 10, unix.S_IFDIR, 2), 1)), errMoved)
	x.move(a, link{x.root, "a"}, link{b, "a"})
	check.Equal(t, "after a rename into itself", x.path(file.ref()), "a/b/f")
	x.move(b, link{a, "b"}, link{x.root, "c"})
	check.Equal(t, "after a proper rename", x.path(file.ref()), "c/f")
}

func TestANameGivenDuringASyncIsStillUnsynced(t *testing.T) {
	x := newTestIndex(t)
	n := x.see(x.root, "a", 10, unix.S_IFREG, 1)
	links := x.unsyncedLinks(n)
	x.move(n, link{x.root, "a"}, link{x.root, "b"})
	x.markSynced(n, links)
	links = x.unsyncedLinks(n)
	check.Equal(t, "the unsynced name", links[0].name, "b")
	x.markSynced(n, links)
	check.Equal(t, "unsynced names", len(x.unsyncedLinks(n)), 0)
}

func TestANodeIsQueuedOnceForEachSave(t *testing.T) {
	x := newTestIndex(t)
	n := x.see(x.root, "a", 10, unix.S_IFREG, 1)
	x.move(n, link{x.root, "a"}, link{x.root, "b"})
	check.Equal(t, "queued", len(x.takeUnsaved()), 1)
	entry, _ := x.entryToSave(n)
	check.Equal(t, "its entry", entry, storedEntry{10, 0, "b"})
	x.see(x.root, "b", 10, unix.S_IFREG, 1)
	check.Equal(t, "queued, having been seen again", len(x.takeUnsaved()), 0)
	x.move(n, link{x.root, "b"}, link{x.root, "c"})
	check.Equal(t, "queued, having been renamed", len(x.takeUnsaved()), 1)
}
