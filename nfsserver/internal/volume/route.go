//go:build linux

package volume

import "slices"

// longWay is how many closed directories above a file make it worth looking for an open one below.
const longWay = 32

// A step leads from a directory down to a node.
type step struct {
	node *node
	name string
}

// route returns the steps that lead to n, the last first, and the open file where
// they start. That is nil if they start at the root, or at a node that has no name.
//
// Whoever removes or walks a deep tree works upwards, through directories that
// have long been closed. Starting each time from the root would be quadratic.
func (v *Volume) route(n *node) (start *file, steps []step) {
	for n != nil {
		if f := v.trusted(n, v.pool.clock.epoch.Load()); f != nil {
			return f, steps
		}
		l := v.index.firstLink(n)
		steps, n = append(steps, step{n, l.name}), l.parent
		if len(steps) != longWay || n == nil {
			continue
		}
		if f, below := v.openFromBelow(steps); f != nil {
			return f, below
		}
	}
	return nil, steps
}

// trusted returns n's open file, acquired, if it was seen to be in its place in that epoch.
func (v *Volume) trusted(n *node, epoch int64) *file {
	f := v.pool.descriptors.lookup(n)
	if f != nil && f.checked.Load() != epoch {
		f.release()
		return nil
	}
	return f
}

// openFromBelow opens one of the steps' nodes as the ".." of an open directory,
// and returns the steps that are left. It returns nil if it cannot.
func (v *Volume) openFromBelow(steps []step) (*file, []step) {
	for _, child := range v.pool.descriptors.dirsOf(v) {
		parent := v.index.firstLink(child).parent
		i := slices.IndexFunc(steps, func(s step) bool { return s.node == parent })
		if i < 0 {
			continue
		}
		if f := v.openParent(child, parent); f != nil {
			return f, steps[:i]
		}
	}
	return nil, nil
}

// openParent returns nil if it fails. The parent is trusted for only as long as the child is.
func (v *Volume) openParent(child, parent *node) *file {
	epoch := v.pool.clock.epoch.Load()
	from := v.trusted(child, epoch)
	if from == nil {
		return nil
	}
	defer from.release()
	f, err := v.openAt(from, "..", parent)
	if err != nil {
		return nil
	}
	f.checked.Store(epoch)
	return f
}

// dirsOf returns a volume's open directories, the latest used first.
func (d *descriptors) dirsOf(v *Volume) (dirs []*node) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for e := d.recent.Front(); e != nil; e = e.Next() {
		if f := e.Value.(*file); f.volume == v && f.node.dir {
			dirs = append(dirs, f.node)
		}
	}
	return dirs
}
