//go:build linux

package volume

import (
	"errors"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

const (
	// maxDeleted files are remembered while the index is incomplete.
	maxDeleted = 1 << 16
	// nodesPerLock nodes are visited under one hold of the index's lock.
	nodesPerLock = 1024
)

var (
	// errUnknown says that a Ref is not in the index, but that a walk may find it.
	errUnknown = errors.New("the index is incomplete")
	// errMoved says that the index's name for a node leads elsewhere or nowhere.
	errMoved = errors.New("the index is out of date")
)

// An index finds the names of an inode. It holds only what this process has
// seen on the disk, and makes no system call. No node is its own ancestor.
type index struct {
	root      *node
	keepQueue bool // whether anyone calls takeUnsaved

	mu      sync.Mutex
	byIno   map[uint64]*node
	aliases aliases
	// complete says that a Ref which is not here names nothing.
	complete bool
	// deleted has the files that were seen to be deleted, whose Refs need not wait for a walk.
	deleted map[inode.Ref]struct{}
	walk    uint8 // the number of the latest walk
	unsaved []*node
	// foundDirs are the directories that were first seen during a walk, by anyone.
	// Those that callers make are left out, since they start empty.
	foundDirs []*node
	walking   bool
}

func (x *index) init(keepQueue bool) {
	x.root = &node{dir: true, flags: namesSynced}
	x.keepQueue = keepQueue
	x.byIno = map[uint64]*node{}
}

func (x *index) len() int64 {
	x.mu.Lock()
	defer x.mu.Unlock()
	return int64(len(x.byIno))
}

func (x *index) aliasCount() int64 {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.aliases.count
}

func (x *index) setComplete(complete bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.complete, x.deleted = complete, nil
}

// find returns the node that a Ref names, or ESTALE, or errUnknown.
func (x *index) find(ref inode.Ref) (*node, error) {
	if ref == inode.Root {
		return x.root, nil
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	n := x.byIno[ref.Ino]
	if n != nil && n.gen == ref.Gen {
		return n, nil
	}
	// If a later file has the inode number, the earlier one is gone.
	if _, deleted := x.deleted[ref]; deleted || n != nil || x.complete {
		return nil, unix.ESTALE
	}
	return nil, errUnknown
}

// withIno returns the node that has an inode number, or nil. The root's is 0.
func (x *index) withIno(ino uint64) *node {
	if ino == inode.Root.Ino {
		return x.root
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.byIno[ino]
}

// generationOf returns the generation of the file that st seems to describe.
func (x *index) generationOf(st *disk.Stat) (gen uint32, found bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if n := x.byIno[st.Ino]; n != nil && n.birth == st.BirthHint() {
		return n.gen, true
	}
	return 0, false
}

// recognize returns the node of a sighting that tells the index nothing new, or else nil.
func (x *index) recognize(s *sighting) *node {
	x.mu.Lock()
	defer x.mu.Unlock()
	n := x.byIno[s.Ino]
	if n == nil || n.birth != s.BirthHint() || n.dir != s.IsDir() || !x.hasLink(n, s.link) {
		return nil
	}
	if s.Nlink == 1 && len(x.aliases.byNode[n]) > 0 {
		return nil
	}
	n.seenIn = x.walk
	return n
}

// record enters a sighting of a file that has the generation gen. It also
// returns the node, if any, that had the inode number before and is now removed.
// It refuses with errMoved to put a directory below itself.
func (x *index) record(s *sighting, gen uint32) (n, replaced *node, err error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	n = x.byIno[s.Ino]
	if n != nil && (n.gen != gen || n.dir != s.IsDir()) {
		x.removeLocked(n)
		n, replaced = nil, n
	}
	if n == nil {
		n = &node{ino: s.Ino, gen: gen, dir: s.IsDir()}
		x.byIno[n.ino] = n
		if x.walking && n.dir && !s.made {
			x.foundDirs = append(x.foundDirs, n)
		}
	} else if n.dir && s.parent.within(n) {
		return nil, nil, errMoved
	}
	if n.dir || s.Nlink == 1 {
		x.aliases.removeAll(n)
		x.setFirstLink(n, s.link)
	} else {
		x.addLinkLocked(n, s.link)
	}
	n.birth, n.seenIn = s.BirthHint(), x.walk
	return n, replaced, nil
}

// remove drops a node. Deleted says that its file is known to exist no more.
func (x *index) remove(n *node, deleted bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.removeLocked(n)
	if !deleted || x.complete {
		return
	}
	if x.deleted == nil || len(x.deleted) == maxDeleted {
		x.deleted = map[inode.Ref]struct{}{}
	}
	x.deleted[n.ref()] = struct{}{}
}

func (x *index) removeLocked(n *node) {
	if x.holds(n) {
		delete(x.byIno, n.ino)
		x.aliases.removeAll(n)
		n.link = link{}
	}
}

func (x *index) holds(n *node) bool { return x.byIno[n.ino] == n }

func (x *index) hasLink(n *node, l link) bool { return n.link == l || x.aliases.has(n, l) }

// firstLink returns the name by which a node is opened. The root's has no parent.
func (x *index) firstLink(n *node) link {
	x.mu.Lock()
	defer x.mu.Unlock()
	return n.link
}

func (x *index) setFirstLink(n *node, l link) {
	if n.link == l {
		return
	}
	n.link = l
	n.flags &^= namesSynced
	if x.keepQueue && n.flags&unsaved == 0 {
		n.flags |= unsaved
		x.unsaved = append(x.unsaved, n)
	}
}

func (x *index) addLink(n *node, l link) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.holds(n) {
		x.addLinkLocked(n, l)
	}
}

func (x *index) addLinkLocked(n *node, l link) {
	if n.parent == nil {
		x.setFirstLink(n, l)
	} else if !x.hasLink(n, l) {
		x.aliases.add(n, l)
		n.flags &^= namesSynced
	}
}

// removeLink forgets a name, and reports whether the node has another.
func (x *index) removeLink(n *node, l link) (named bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.removeLinkLocked(n, l)
	return n.parent != nil
}

func (x *index) removeLinkLocked(n *node, l link) {
	if n.link == l {
		x.setFirstLink(n, x.aliases.takeOne(n))
	} else {
		x.aliases.remove(n, l)
	}
}

// tryNextLink forgets a node's first name, unless it is the last. It returns
// errMoved if it is, and ESTALE if the node has been removed.
func (x *index) tryNextLink(n *node) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	switch {
	case !x.holds(n):
		return unix.ESTALE
	case len(x.aliases.byNode[n]) == 0:
		return errMoved
	}
	x.removeLinkLocked(n, n.link)
	return nil
}

// move records a rename. An index that is out of date is not bent into a loop,
// but left for a walk to mend.
func (x *index) move(n *node, from, to link) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.holds(n) && !to.parent.within(n) {
		x.removeLinkLocked(n, from)
		x.addLinkLocked(n, to)
	}
}

func (x *index) path(ref inode.Ref) string {
	n, _ := x.find(ref) // a file that is not found has no path
	x.mu.Lock()
	defer x.mu.Unlock()
	var names []string
	for ; n != x.root; n = n.parent {
		if n == nil {
			return ""
		}
		names = append(names, n.name)
	}
	slices.Reverse(names)
	return strings.Join(names, "/")
}

// unsyncedLinks returns all of a node's names, unless they are known to be on disk.
func (x *index) unsyncedLinks(n *node) []link {
	x.mu.Lock()
	defer x.mu.Unlock()
	if n.flags&namesSynced != 0 || n.parent == nil {
		return nil
	}
	links := []link{n.link}
	for l := range x.aliases.byNode[n] {
		links = append(links, l)
	}
	return links
}

// markSynced says that what unsyncedLinks returned is on disk.
func (x *index) markSynced(n *node, links []link) {
	x.mu.Lock()
	defer x.mu.Unlock()
	gone := func(l link) bool { return !x.hasLink(n, l) }
	if len(links) == 1+len(x.aliases.byNode[n]) && !slices.ContainsFunc(links, gone) {
		n.flags |= namesSynced
	}
}

// collect returns the nodes that match. It lets other callers in as it goes, so
// it may miss nodes that they add. Match runs under the lock.
func (x *index) collect(match func(*node) bool) []*node {
	x.mu.Lock()
	defer x.mu.Unlock()
	var found []*node
	visited := 0
	for _, n := range x.byIno {
		if match(n) {
			found = append(found, n)
		}
		visited++
		if visited%nodesPerLock == 0 {
			x.mu.Unlock()
			x.mu.Lock()
		}
	}
	return found
}

// beginWalk makes every node unseen.
func (x *index) beginWalk() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.walk++
	x.walking = true
}

func (x *index) endWalk() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.walking, x.foundDirs = false, nil
}

// takeFoundDirs returns the directories that this walk has not been told of yet.
func (x *index) takeFoundDirs() []*node {
	x.mu.Lock()
	defer x.mu.Unlock()
	dirs := x.foundDirs
	x.foundDirs = nil
	return dirs
}

// unseen returns the nodes that have not been seen since beginWalk.
func (x *index) unseen() []*node {
	return x.collect(func(n *node) bool { return n.seenIn != x.walk })
}

// skipKnown reports whether the index knows a name well enough for a walk to skip
// it, and if so marks its file as seen. A directory is never skipped.
func (x *index) skipKnown(ino uint64, l link, depth walkDepth) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	n := x.byIno[ino]
	if n == nil || n.dir || !x.hasLink(n, l) || depth == withSizes && n.seenIn != x.walk {
		return false
	}
	n.seenIn = x.walk
	return true
}

// takeUnsaved returns the nodes whose first name has changed since it last did.
// Each must then be passed to entryToSave.
func (x *index) takeUnsaved() []*node {
	x.mu.Lock()
	defer x.mu.Unlock()
	nodes := x.unsaved
	x.unsaved = nil
	return nodes
}

// entryToSave returns what the stored index keeps of a node, if it has a name.
// A later change of that name queues the node again.
func (x *index) entryToSave(n *node) (storedEntry, bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	n.flags &^= unsaved
	if n.parent == nil {
		return storedEntry{}, false
	}
	return storedEntry{n.ino, n.parent.ino, n.name}, true
}
