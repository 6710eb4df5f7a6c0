//go:build linux

package volume

import (
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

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
	return &sighting{link: link{parent, name}, stat: stat{Attr: Attr{Ino: ino, Mode: mode, Nlink: nlink}}}
}

func (x *testIndex) see(parent *node, name string, ino uint64, mode, nlink uint32) *node {
	n, _, err := x.record(sightingOf(parent, name, ino, mode, nlink), 1)
	must.OK(x.t, err)
	return n
}

func TestANodeStaysSmall(t *testing.T) { equal(t, "bytes", unsafe.Sizeof(node{}), 48) }

func TestOnlyKnowledgeMakesARefStale(t *testing.T) {
	x := newTestIndex(t)
	deleted, movedOut := x.see(x.root, "a", 10, unix.S_IFREG, 1), x.see(x.root, "b", 11, unix.S_IFREG, 1)
	x.see(x.root, "c", 12, unix.S_IFREG, 1)
	x.remove(deleted, true)
	x.remove(movedOut, false)
	is(t, "a file never seen", errOf(x.find(Ref{9, 1})), errUnknown)
	is(t, "a file that may come back", errOf(x.find(movedOut.ref())), errUnknown)
	is(t, "a deleted file", errOf(x.find(deleted.ref())), unix.ESTALE)
	is(t, "an earlier file with a number in use", errOf(x.find(Ref{12, 2})), unix.ESTALE)
	x.setComplete(true)
	is(t, "a file that no walk found", errOf(x.find(Ref{9, 1})), unix.ESTALE)
}

func TestASuccessorReplacesANode(t *testing.T) {
	x := newTestIndex(t)
	old := x.see(x.root, "a", 10, unix.S_IFREG, 1)
	n, replaced, err := x.record(sightingOf(x.root, "b", 10, unix.S_IFREG, 1), 2)
	must.OK(t, err)
	equal(t, "the replaced node", replaced, old)
	equal(t, "paths", [2]string{x.path(old.ref()), x.path(n.ref())}, [2]string{"", "b"})
}

func TestAFileKeepsEveryName(t *testing.T) {
	x := newTestIndex(t)
	n := x.see(x.root, "a", 10, unix.S_IFREG, 3)
	x.see(x.root, "b", 10, unix.S_IFREG, 3)
	x.addLink(n, link{x.root, "c"})
	x.addLink(n, link{x.root, "c"})
	equal(t, "further names", x.aliasCount(), 2)
	equal(t, "named", x.removeLink(n, link{x.root, "b"}), true)
	must.OK(t, x.tryNextLink(n))
	equal(t, "the path", x.path(n.ref()), "c")
	is(t, "giving up the last name", x.tryNextLink(n), errMoved)

	x.addLink(n, link{x.root, "d"})
	x.see(x.root, "d", 10, unix.S_IFREG, 1)
	equal(t, "further names of a file that has one", x.aliasCount(), 0)
	equal(t, "named", x.removeLink(n, link{x.root, "d"}), false)
}

func TestNoDirectoryGetsBelowItself(t *testing.T) {
	x := newTestIndex(t)
	a := x.see(x.root, "a", 10, unix.S_IFDIR, 2)
	b := x.see(a, "b", 11, unix.S_IFDIR, 2)
	file := x.see(b, "f", 12, unix.S_IFREG, 1)
	is(t, "a sighting", errOf2(x.record(sightingOf(b, "a", 10, unix.S_IFDIR, 2), 1)), errMoved)
	x.move(a, link{x.root, "a"}, link{b, "a"})
	equal(t, "after a rename into itself", x.path(file.ref()), "a/b/f")
	x.move(b, link{a, "b"}, link{x.root, "c"})
	equal(t, "after a proper rename", x.path(file.ref()), "c/f")
}

func TestANameGivenDuringASyncIsStillUnsynced(t *testing.T) {
	x := newTestIndex(t)
	n := x.see(x.root, "a", 10, unix.S_IFREG, 1)
	links := x.unsyncedLinks(n)
	x.move(n, link{x.root, "a"}, link{x.root, "b"})
	x.markSynced(n, links)
	links = x.unsyncedLinks(n)
	equal(t, "the unsynced name", links[0].name, "b")
	x.markSynced(n, links)
	equal(t, "unsynced names", len(x.unsyncedLinks(n)), 0)
}

func TestANodeIsQueuedOnceForEachSave(t *testing.T) {
	x := newTestIndex(t)
	n := x.see(x.root, "a", 10, unix.S_IFREG, 1)
	x.move(n, link{x.root, "a"}, link{x.root, "b"})
	equal(t, "queued", len(x.takeUnsaved()), 1)
	entry, _ := x.entryToSave(n)
	equal(t, "its entry", entry, storedEntry{10, 0, "b"})
	x.see(x.root, "b", 10, unix.S_IFREG, 1)
	equal(t, "queued, having been seen again", len(x.takeUnsaved()), 0)
	x.move(n, link{x.root, "b"}, link{x.root, "c"})
	equal(t, "queued, having been renamed", len(x.takeUnsaved()), 1)
}
