//go:build linux

package index

import (
	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/ledger"
)

// A Node is the index's record of one inode. There is one for each file, so it
// is kept to 48 bytes.
type Node struct {
	Ino uint64
	Gen uint32
	Dir bool

	// Guarded by Index.mu.
	birth  uint8 // a hint that spares most lookups the cost of a generation
	seenIn uint8 // the number of the last walk during which it was seen
	flags  nodeFlags
	link   Link // the first of its names; it has a nil parent if there is none

	Account ledger.Account
}

type nodeFlags uint8

const (
	// namesSynced says that the file's names are known to be on disk.
	namesSynced nodeFlags = 1 << iota
	// unsaved says that the node is queued for the stored index.
	unsaved
)

// A Link is one name of a file. Its parent is a node, so renaming a directory is one update.
type Link struct {
	Parent *Node
	Name   string
}

// Link returns a name in the directory n.
func (n *Node) Link(name string) Link { return Link{n, name} }

// Ref returns the Ref that names n.
func (n *Node) Ref() inode.Ref { return inode.Ref{Ino: n.Ino, Gen: n.Gen} }

// within reports whether n is dir or lies below it. The caller holds Index.mu.
func (n *Node) within(dir *Node) bool {
	for ; n != nil; n = n.link.Parent {
		if n == dir {
			return true
		}
	}
	return false
}

// A Sighting is what a name led to.
type Sighting struct {
	Link
	disk.Stat
	Made bool // a caller has just created the file
}

// aliases holds the further names of hard-linked files. The caller locks.
type aliases struct {
	byNode map[*Node]map[Link]struct{}
	count  int64
}

func (a *aliases) has(n *Node, l Link) bool {
	_, found := a.byNode[n][l]
	return found
}

// add records a name that the file does not have yet.
func (a *aliases) add(n *Node, l Link) {
	if a.byNode == nil {
		a.byNode = map[*Node]map[Link]struct{}{}
	}
	if a.byNode[n] == nil {
		a.byNode[n] = map[Link]struct{}{}
	}
	a.byNode[n][l] = struct{}{}
	a.count++
}

func (a *aliases) remove(n *Node, l Link) {
	if !a.has(n, l) {
		return
	}
	delete(a.byNode[n], l)
	a.count--
	if len(a.byNode[n]) == 0 {
		delete(a.byNode, n)
	}
}

// takeOne removes and returns any of a file's further names, or the zero link.
func (a *aliases) takeOne(n *Node) Link {
	for l := range a.byNode[n] {
		a.remove(n, l)
		return l
	}
	return Link{}
}

func (a *aliases) removeAll(n *Node) {
	a.count -= int64(len(a.byNode[n]))
	delete(a.byNode, n)
}
