//go:build linux

package volume

import "slices"

// A node is the index's record of one inode. There is one for each file, so
// it is kept to 48 bytes. Volume.mu guards all but ino, gen and dir.
type node struct {
	link // the first of its names
	ino  uint64
	// charge is what the file counts against the limit. The root's is 0.
	charge  int64
	gen     uint32
	birth   uint8 // a hint that spares most lookups the cost of a generation
	dir     bool
	durable bool // its names are known to be on disk
	seen    bool // by the walk in progress
}

type link struct {
	parent *node
	name   string
}

func (n *node) ref() Ref { return Ref{n.ino, n.gen} }

// within reports whether n is dir or lies below it.
func (n *node) within(dir *node) bool {
	for ; n != nil; n = n.parent {
		if n == dir {
			return true
		}
	}
	return false
}

// An index finds the names of an inode. Parents are nodes, so renaming a
// directory is one update. The caller holds Volume.mu.
type index struct {
	byIno map[uint64]*node
	// aliases holds the further names of hard-linked files.
	aliases    map[*node]map[link]struct{}
	aliasCount int64
}

func (x *index) find(ref Ref) *node {
	if n := x.byIno[ref.Ino]; n != nil && n.gen == ref.Gen {
		return n
	}
	return nil
}

func (x *index) holds(n *node) bool { return x.byIno[n.ino] == n }

func (x *index) insert(n *node) {
	if x.byIno == nil {
		x.byIno = map[uint64]*node{}
	}
	x.byIno[n.ino] = n
}

func (x *index) remove(n *node) {
	delete(x.byIno, n.ino)
	x.dropAliases(n)
}

func (x *index) dropAliases(n *node) {
	x.aliasCount -= int64(len(x.aliases[n]))
	delete(x.aliases, n)
}

func (x *index) hasLink(n *node, l link) bool {
	if n.link == l {
		return true
	}
	_, found := x.aliases[n][l]
	return found
}

// addLink records a name. If it is the only one, the others are forgotten.
func (x *index) addLink(n *node, l link, only bool) {
	switch {
	case only || n.parent == nil:
		n.durable = n.durable && n.link == l
		n.link = l
		x.dropAliases(n)
	case !x.hasLink(n, l):
		if x.aliases == nil {
			x.aliases = map[*node]map[link]struct{}{}
		}
		if x.aliases[n] == nil {
			x.aliases[n] = map[link]struct{}{}
		}
		x.aliases[n][l] = struct{}{}
		x.aliasCount++
		n.durable = false
	}
}

// removeLink forgets a name. A node without names has a nil parent.
func (x *index) removeLink(n *node, l link) {
	if !x.hasLink(n, l) {
		return
	}
	if n.link == l {
		n.link = link{}
		for l = range x.aliases[n] {
			n.link = l
			break
		}
		if n.parent == nil {
			return
		}
	}
	delete(x.aliases[n], l)
	if x.aliasCount--; len(x.aliases[n]) == 0 {
		delete(x.aliases, n)
	}
}

func (x *index) links(n *node) []link {
	if n.parent == nil {
		return nil
	}
	all := slices.Grow([]link{n.link}, len(x.aliases[n]))
	for l := range x.aliases[n] {
		all = append(all, l)
	}
	return all
}
