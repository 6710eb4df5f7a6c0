//go:build linux

// Package index finds the names of an inode, since opening by inode needs a capability.
//
// An Index's lock is held only inside its methods, and no other is taken under it.
// Callers keep a change of names and its update of the index together.
package index

import (
	"errors"
	"maps"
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
	// ErrUnknown says that a Ref is not in the index, but that a walk may find it.
	ErrUnknown = errors.New("the index is incomplete")
	// ErrMoved says that the index's name for a node leads elsewhere or nowhere.
	ErrMoved = errors.New("the index is out of date")
)

// An Index finds the names of an inode. It holds only what this process has
// seen on the disk, and makes no system call. No node is its own ancestor.
type Index struct {
	Root      *Node
	keepQueue bool

	mu       sync.Mutex
	byIno    map[uint64]*Node
	aliases  aliases
	complete bool
	// deleted has the files that were seen to be deleted, whose Refs need not wait for a walk.
	deleted map[inode.Ref]struct{}
	walk    uint8 // the number of the latest walk
	unsaved []*Node
	// foundDirs are the directories that were first seen during a walk, by anyone.
	// Those that callers make are left out, since they start empty.
	foundDirs []*Node
	walking   bool
}

// New returns an index that has only the root. KeepQueue says whether anyone calls TakeUnsaved.
func New(keepQueue bool) *Index {
	return &Index{Root: &Node{Dir: true, flags: namesSynced}, keepQueue: keepQueue, byIno: map[uint64]*Node{}}
}

// Len returns the number of files.
func (x *Index) Len() int64 {
	x.mu.Lock()
	defer x.mu.Unlock()
	return int64(len(x.byIno))
}

// AliasCount returns the number of names that files have besides their first.
func (x *Index) AliasCount() int64 {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.aliases.count
}

// SetComplete says whether a Ref that is not here names nothing.
func (x *Index) SetComplete(complete bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.complete, x.deleted = complete, nil
}

// Find returns the node that a Ref names, or ESTALE, or ErrUnknown.
func (x *Index) Find(ref inode.Ref) (*Node, error) {
	if ref == inode.Root {
		return x.Root, nil
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	n := x.byIno[ref.Ino]
	if n != nil && n.Gen == ref.Gen {
		return n, nil
	}
	// If a later file has the inode number, the earlier one is gone.
	if _, deleted := x.deleted[ref]; deleted || n != nil || x.complete {
		return nil, unix.ESTALE
	}
	return nil, ErrUnknown
}

// WithIno returns the node that has an inode number, or nil. The root's is 0.
func (x *Index) WithIno(ino uint64) *Node {
	if ino == inode.Root.Ino {
		return x.Root
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.byIno[ino]
}

// GenerationOf returns the generation of the file that st seems to describe.
func (x *Index) GenerationOf(st *disk.Stat) (gen uint32, found bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if n := x.byIno[st.Ino]; n != nil && n.birth == st.BirthHint() {
		return n.Gen, true
	}
	return 0, false
}

// Recognize returns the node of a sighting that tells the index nothing new, or else nil.
func (x *Index) Recognize(s *Sighting) *Node {
	x.mu.Lock()
	defer x.mu.Unlock()
	n := x.byIno[s.Ino]
	if n == nil || n.birth != s.BirthHint() || n.Dir != s.IsDir() || !x.hasLink(n, s.Link) {
		return nil
	}
	if s.Nlink == 1 && len(x.aliases.byNode[n]) > 0 {
		return nil
	}
	n.seenIn = x.walk
	return n
}

// Record enters a sighting of a file that has the generation gen. It also
// returns the node, if any, that had the inode number before and is now removed.
// It refuses with ErrMoved to put a directory below itself.
func (x *Index) Record(s *Sighting, gen uint32) (n, replaced *Node, err error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	n = x.byIno[s.Ino]
	if n != nil && (n.Gen != gen || n.Dir != s.IsDir()) {
		x.removeLocked(n)
		n, replaced = nil, n
	}
	if n == nil {
		n = &Node{Ino: s.Ino, Gen: gen, Dir: s.IsDir()}
		x.byIno[n.Ino] = n
		if x.walking && n.Dir && !s.Made {
			x.foundDirs = append(x.foundDirs, n)
		}
	} else if n.Dir && s.Parent.within(n) {
		return nil, nil, ErrMoved
	}
	if n.Dir || s.Nlink == 1 {
		x.aliases.removeAll(n)
		x.setFirstLink(n, s.Link)
	} else {
		x.addLinkLocked(n, s.Link)
	}
	n.birth, n.seenIn = s.BirthHint(), x.walk
	return n, replaced, nil
}

// Remove drops a node. Deleted says that its file is known to exist no more.
func (x *Index) Remove(n *Node, deleted bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.removeLocked(n)
	if !deleted || x.complete {
		return
	}
	if x.deleted == nil || len(x.deleted) == maxDeleted {
		x.deleted = map[inode.Ref]struct{}{}
	}
	x.deleted[n.Ref()] = struct{}{}
}

func (x *Index) removeLocked(n *Node) {
	if x.holds(n) {
		delete(x.byIno, n.Ino)
		x.aliases.removeAll(n)
		n.link = Link{}
	}
}

func (x *Index) holds(n *Node) bool { return x.byIno[n.Ino] == n }

func (x *Index) hasLink(n *Node, l Link) bool { return n.link == l || x.aliases.has(n, l) }

// FirstLink returns the name by which a node is opened. The root's has no parent.
func (x *Index) FirstLink(n *Node) Link {
	x.mu.Lock()
	defer x.mu.Unlock()
	return n.link
}

func (x *Index) setFirstLink(n *Node, l Link) {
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

// AddLink records a further name.
func (x *Index) AddLink(n *Node, l Link) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.holds(n) {
		x.addLinkLocked(n, l)
	}
}

func (x *Index) addLinkLocked(n *Node, l Link) {
	if n.link.Parent == nil {
		x.setFirstLink(n, l)
	} else if !x.hasLink(n, l) {
		x.aliases.add(n, l)
		n.flags &^= namesSynced
	}
}

// RemoveLink forgets a name, and reports whether the node has another.
func (x *Index) RemoveLink(n *Node, l Link) (named bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.removeLinkLocked(n, l)
	return n.link.Parent != nil
}

func (x *Index) removeLinkLocked(n *Node, l Link) {
	if n.link == l {
		x.setFirstLink(n, x.aliases.takeOne(n))
	} else {
		x.aliases.remove(n, l)
	}
}

// TryNextLink forgets a node's first name, unless it is the last. It returns
// ErrMoved if it is, and ESTALE if the node has been removed.
func (x *Index) TryNextLink(n *Node) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	switch {
	case !x.holds(n):
		return unix.ESTALE
	case len(x.aliases.byNode[n]) == 0:
		return ErrMoved
	}
	x.removeLinkLocked(n, n.link)
	return nil
}

// Move records a rename. An index that is out of date is not bent into a loop,
// but left for a walk to mend.
func (x *Index) Move(n *Node, from, to Link) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.holds(n) && !to.Parent.within(n) {
		x.removeLinkLocked(n, from)
		x.addLinkLocked(n, to)
	}
}

// Path returns a path from the root to a file, or "".
func (x *Index) Path(ref inode.Ref) string {
	n, _ := x.Find(ref) // a file that is not found has no path
	x.mu.Lock()
	defer x.mu.Unlock()
	var names []string
	for ; n != x.Root; n = n.link.Parent {
		if n == nil {
			return ""
		}
		names = append(names, n.link.Name)
	}
	slices.Reverse(names)
	return strings.Join(names, "/")
}

// UnsyncedLinks returns all of a node's names, unless they are known to be on disk.
func (x *Index) UnsyncedLinks(n *Node) []Link {
	x.mu.Lock()
	defer x.mu.Unlock()
	if n.flags&namesSynced != 0 || n.link.Parent == nil {
		return nil
	}
	return slices.AppendSeq([]Link{n.link}, maps.Keys(x.aliases.byNode[n]))
}

// MarkSynced says that what UnsyncedLinks returned is on disk.
func (x *Index) MarkSynced(n *Node, links []Link) {
	x.mu.Lock()
	defer x.mu.Unlock()
	gone := func(l Link) bool { return !x.hasLink(n, l) }
	if len(links) == 1+len(x.aliases.byNode[n]) && !slices.ContainsFunc(links, gone) {
		n.flags |= namesSynced
	}
}

// Collect returns the nodes that match. It lets other callers in as it goes, so
// it may miss nodes that they add. Match runs under the lock.
func (x *Index) Collect(match func(*Node) bool) []*Node {
	x.mu.Lock()
	defer x.mu.Unlock()
	var found []*Node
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

// BeginWalk makes every node unseen.
func (x *Index) BeginWalk() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.walk++
	x.walking = true
}

// EndWalk follows BeginWalk.
func (x *Index) EndWalk() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.walking, x.foundDirs = false, nil
}

// TakeFoundDirs returns the directories that this walk has not been told of yet.
func (x *Index) TakeFoundDirs() []*Node {
	x.mu.Lock()
	defer x.mu.Unlock()
	dirs := x.foundDirs
	x.foundDirs = nil
	return dirs
}

// Unseen returns the nodes that have not been seen since BeginWalk.
func (x *Index) Unseen() []*Node {
	return x.Collect(func(n *Node) bool { return n.seenIn != x.walk })
}

// SkipKnown reports whether the index knows a name well enough for a walk to skip
// it, and if so marks its file as seen. A directory is never skipped,
// nor a file that a recount has yet to see.
func (x *Index) SkipKnown(ino uint64, l Link, recounting bool) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	n := x.byIno[ino]
	if n == nil || n.Dir || !x.hasLink(n, l) || recounting && n.seenIn != x.walk {
		return false
	}
	n.seenIn = x.walk
	return true
}

// TakeUnsaved returns the nodes whose first name has changed since it last did.
// Each must then be passed to EntryToSave.
func (x *Index) TakeUnsaved() []*Node {
	x.mu.Lock()
	defer x.mu.Unlock()
	nodes := x.unsaved
	x.unsaved = nil
	return nodes
}

// EntryToSave returns what the stored index keeps of a node, if it has a name.
// A later change of that name queues the node again.
func (x *Index) EntryToSave(n *Node) (Entry, bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	n.flags &^= unsaved
	if n.link.Parent == nil {
		return Entry{}, false
	}
	return Entry{n.Ino, n.link.Parent.Ino, n.link.Name}, true
}

// An Entry says where a file was when the index was stored.
type Entry struct {
	Ino, Parent uint64
	Name        string
}
