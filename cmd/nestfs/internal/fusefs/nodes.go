//go:build linux

package fusefs

import (
	"slices"

	"github.com/hanwen/go-fuse/v2/fuse"
	gonfs "github.com/willscott/go-nfs"

	"github.com/nestfs/nestfs/nfsserver/nfsclient"
)

// A node is a file that the kernel knows. All but its id and its handle are guarded by fileSystem.mu.
type node struct {
	id     uint64
	handle nfsclient.Handle

	lookups uint64 // the kernel has been given the node so many more times than it has forgotten it
	usedAt  instant
	cachedAttr
	// names are those under which the kernel may know it. Each is among its directory's children.
	names []name

	// These are a directory's.
	children       map[string]*node
	namesChangedAt instant // by this mount

	// These are a regular file's.
	handles []*handle
	// pages is the version of the file that the kernel's pages are known to be of.
	pages version
	// size is the least that the kernel takes it to have. Growing is not nil while it is being told more.
	size    uint64
	growing chan struct{}
	lockers map[string]locker // by owner
	// hidden are the names that keep it alive until it is closed.
	hidden []hiddenName
	// removals are the names that are being taken from it. Removed is closed when none is left.
	removals int
	removed  chan struct{}
}

type name struct {
	dir  *node
	text string
}

// nodes are all that the kernel knows. An id is never used again.
type nodes struct {
	lastID   uint64
	byID     map[uint64]*node
	byHandle map[nfsclient.Handle]*node
}

// init returns the root, which is never forgotten.
func (ns *nodes) init(root nfsclient.Handle) *node {
	*ns = nodes{fuse.FUSE_ROOT_ID - 1, map[uint64]*node{}, map[nfsclient.Handle]*node{}}
	return ns.give(root)
}

func (ns *nodes) use(id uint64) *node {
	n := ns.byID[id]
	n.usedAt = now()
	return n
}

// give returns a file's node, for a reply that gives it to the kernel.
func (ns *nodes) give(h nfsclient.Handle) *node {
	n := ns.byHandle[h]
	if n == nil {
		ns.lastID++
		n = &node{id: ns.lastID, handle: h}
		ns.byID[n.id], ns.byHandle[h] = n, n
	}
	n.lookups++
	n.usedAt = now()
	return n
}

// forget undoes give.
func (ns *nodes) forget(n *node, times uint64) {
	if n.lookups -= times; n.lookups > 0 || n.id == fuse.FUSE_ROOT_ID {
		return
	}
	for len(n.names) > 0 {
		n.names[0].dir.unbind(n.names[0].text)
	}
	for text := range n.children { // which the kernel may know by other names
		n.unbind(text)
	}
	delete(ns.byID, n.id)
	delete(ns.byHandle, n.handle)
}

func (fs *fileSystem) Forget(id, times uint64) {
	fs.locked(func() { fs.forget(fs.byID[id], times) })
}

// bind records what a name in the directory leads to. Child may be nil.
func (n *node) bind(text string, child *node) {
	if n.children[text] == child {
		return
	}
	n.unbind(text)
	if child == nil {
		return
	}
	if n.children == nil {
		n.children = map[string]*node{}
	}
	n.children[text] = child
	child.names = append(child.names, name{n, text})
}

func (n *node) unbind(text string) {
	child := n.children[text]
	if child == nil {
		return
	}
	child.names = slices.DeleteFunc(child.names, func(other name) bool { return other == name{n, text} })
	delete(n.children, text)
	if len(n.children) == 0 {
		n.children = nil // a map does not shrink
	}
}

func (n *node) isDir() bool { return n.attr.Type == gonfs.FileTypeDirectory }
