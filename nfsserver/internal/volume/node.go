//go:build linux

package volume

import "github.com/nestfs/nestfs/nfsserver/internal/volume/inode"

// A node is the index's record of one inode. There is one for each file, so it
// is kept to 48 bytes.
type node struct {
	ino uint64
	gen uint32
	dir bool

	// Guarded by index.mu.
	birth  uint8 // a hint that spares most lookups the cost of a generation
	seenIn uint8 // the number of the last walk during which it was seen
	flags  nodeFlags
	link   // the first of its names; it has a nil parent if there is none

	account account
}

type nodeFlags uint8

const (
	// namesSynced says that the file's names are known to be on disk.
	namesSynced nodeFlags = 1 << iota
	// unsaved says that the node is queued for the stored index.
	unsaved
)

// A link is one name of a file. Its parent is a node, so renaming a directory is one update.
type link struct {
	parent *node
	name   string
}

func (n *node) ref() inode.Ref { return inode.Ref{Ino: n.ino, Gen: n.gen} }

// within reports whether n is dir or lies below it. The caller holds index.mu.
func (n *node) within(dir *node) bool {
	for ; n != nil; n = n.parent {
		if n == dir {
			return true
		}
	}
	return false
}
