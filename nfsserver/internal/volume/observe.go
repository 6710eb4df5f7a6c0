//go:build linux

package volume

import "golang.org/x/sys/unix"

// child describes a name in a directory, and makes sure that its Ref is in the index.
func (v *Volume) child(dir *file, name string) (Entry, error) {
	st, err := v.statChild(dir, name)
	if err != nil {
		return Entry{}, err
	}
	v.mu.Lock()
	n := v.index.byIno[st.Ino]
	known := n != nil && n.birth == uint8(st.birthHash()) && v.index.hasLink(n, link{dir.node, name}) &&
		(n.charge == v.charge(&st.Attr) || v.pool.writing(n))
	v.mu.Unlock()
	if !known {
		v.namespace.Lock()
		defer v.namespace.Unlock()
		if n, st, err = v.observe(dir, name); err != nil {
			return Entry{}, err
		}
	}
	return Entry{n.ref(), v.public(&st)}, nil
}

// observe brings the index into line with what a name leads to. The caller
// holds the namespace lock.
func (v *Volume) observe(dir *file, name string) (*node, stat, error) {
	st, err := v.statChild(dir, name)
	if err != nil {
		return nil, st, err
	}
	gen, err := v.generation(dir.fd, name, &st)
	if err != nil {
		return nil, st, err
	}
	n, err := v.record(link{dir.node, name}, &st, gen)
	return n, st, err
}

func (v *Volume) record(l link, st *stat, gen uint32) (*node, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	n := v.index.byIno[st.Ino]
	if n != nil && (n.gen != gen || n.dir != st.IsDir() || n.birth != uint8(st.birthHash()) && v.source == FromMemory) {
		v.forgetLocked(n)
		n = nil
	}
	if n == nil {
		n = &node{ino: st.Ino, gen: gen, dir: st.IsDir()}
		v.index.insert(n)
	} else if n.dir && l.parent.within(n) {
		// Directories were swapped behind our back. A walk starts from the top.
		v.requestWalk()
		return nil, unix.EAGAIN
	}
	v.index.addLink(n, l, n.dir || st.Nlink == 1)
	n.birth, n.seen = uint8(st.birthHash()), true
	// A file that is being written may have grown since st was taken.
	if n.charge == 0 || !v.pool.writing(n) {
		v.space.recharge(n, v.charge(&st.Attr))
	}
	return n, nil
}

// forget drops a file that no longer exists.
func (v *Volume) forget(n *node) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.forgetLocked(n)
}

func (v *Volume) forgetLocked(n *node) {
	if v.index.holds(n) {
		v.index.remove(n)
		v.space.recharge(n, 0)
		n.link = link{}
	}
	v.pool.retire(n)
}
