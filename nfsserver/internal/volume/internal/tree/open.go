//go:build linux

package tree

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/descriptors"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/index"
	"github.com/nestfs/nestfs/nfsserver/internal/wait"
)

// Open opens the file that ref names. The caller releases it.
func (t *Tree) Open(ref inode.Ref, p wait.Patience) (*descriptors.File, error) {
	f, err := t.openRef(ref)
	switch err {
	case index.ErrUnknown:
		return t.openUnknown(ref, p)
	case index.ErrMoved:
		return t.openMoved(ref, p)
	}
	return f, err
}

// openRef opens a file by what the index knows now.
func (t *Tree) openRef(ref inode.Ref) (*descriptors.File, error) {
	n, err := t.Index.Find(ref)
	if err != nil {
		return nil, err
	}
	f, err := t.openNode(n)
	if err != index.ErrMoved {
		return f, err
	}
	// One of our own renames may have been half done.
	t.Namespace.Lock()
	defer t.Namespace.Unlock()
	return t.openByAnyName(n)
}

// openByAnyName tries each of n's names, and forgets all but the last of those
// that fail. The caller holds the namespace lock.
func (t *Tree) openByAnyName(n *index.Node) (*descriptors.File, error) {
	for {
		f, err := t.openNode(n)
		if err != index.ErrMoved {
			return f, err
		}
		if err := t.Index.TryNextLink(n); err != nil {
			return nil, err
		}
	}
}

// openNode opens n by its first name. A cached descriptor is trusted for one
// epoch, and then only if the name still leads to it.
func (t *Tree) openNode(n *index.Node) (*descriptors.File, error) {
	f, _, err := t.reach(n)
	return f, err
}

// reach is openNode. After a failure it also returns the first node on the way that could not be opened.
func (t *Tree) reach(n *index.Node) (f *descriptors.File, failed *index.Node, err error) {
	f, steps := t.route(n)
	for i, s := range slices.Backward(steps) {
		epoch := t.Clock.Epoch.Load()
		f, err = t.descend(f, s)
		if err != nil {
			t.forgetThoseDeleted(steps[:i+1])
			return nil, s.node, err
		}
		f.Checked.Store(epoch)
	}
	return f, nil, nil
}

// descend takes a step from dir, which it releases. Dir is nil above a node that has no name.
func (t *Tree) descend(dir *descriptors.File, s step) (*descriptors.File, error) {
	switch {
	case s.node == t.Index.Root:
		return t.openRoot()
	case dir == nil:
		return nil, index.ErrMoved
	}
	defer dir.Release()
	return t.openAt(dir, s.name, s.node)
}

// forgetThoseDeleted asks the files that are still open whether they exist, which may spare a walk.
func (t *Tree) forgetThoseDeleted(steps []step) {
	for _, s := range steps {
		if f := t.Descriptors.Lookup(s.node); f != nil {
			_, _ = t.statOf(f) // it forgets a deleted file
			f.Release()
		}
	}
}

// openAt opens a name that should lead to n.
func (t *Tree) openAt(dir *descriptors.File, name string, n *index.Node) (*descriptors.File, error) {
	fd, err := disk.OpenPath(dir.FD, name)
	if err == unix.ENOENT || err == unix.ENOTDIR {
		return nil, index.ErrMoved
	}
	if err != nil {
		return nil, t.Descriptors.FreeIfExhausted(err)
	}
	if err := t.confirm(fd, n); err != nil {
		unix.Close(fd)
		return nil, err
	}
	return t.Files.Insert(n, fd, false), nil
}

// confirm checks that fd is the file that n stands for.
func (t *Tree) confirm(fd int, n *index.Node) error {
	st, err := disk.StatAt(fd, "")
	if err != nil {
		return err
	}
	if st.Ino != n.Ino || t.IsOnOtherMount(&st) {
		return index.ErrMoved
	}
	gen, err := t.generation(fd, "", &st)
	if err == nil && gen != n.Gen {
		t.forgetDeleted(n) // a later file has its inode number
		return index.ErrMoved
	}
	return err
}

// OpenChild opens a file that was just observed under the namespace lock.
func (t *Tree) OpenChild(dir *descriptors.File, name string, n *index.Node) (*descriptors.File, error) {
	if f := t.Descriptors.Lookup(n); f != nil {
		return f, nil
	}
	fd, err := disk.OpenPath(dir.FD, name)
	if err != nil {
		return nil, t.Descriptors.FreeIfExhausted(err)
	}
	return t.Files.Insert(n, fd, false), nil
}

// longWay is how many closed directories above a file make it worth looking for an open one below.
const longWay = 32

// A step leads from a directory down to a node.
type step struct {
	node *index.Node
	name string
}

// route returns the steps that lead to n, the last first, and the open file where
// they start. That is nil if they start at the root, or at a node that has no name.
//
// Whoever removes or walks a deep tree works upwards, through directories that
// have long been closed. Starting each time from the root would be quadratic.
func (t *Tree) route(n *index.Node) (start *descriptors.File, steps []step) {
	for n != nil {
		if f := t.Descriptors.Trusted(n, t.Clock.Epoch.Load()); f != nil {
			return f, steps
		}
		l := t.Index.FirstLink(n)
		steps, n = append(steps, step{n, l.Name}), l.Parent
		if len(steps) != longWay || n == nil {
			continue
		}
		if f, below := t.openFromBelow(steps); f != nil {
			return f, below
		}
	}
	return nil, steps
}

// openFromBelow opens one of the steps' nodes as the ".." of an open directory,
// and returns the steps that are left. It returns nil if it cannot.
func (t *Tree) openFromBelow(steps []step) (*descriptors.File, []step) {
	for _, child := range t.Files.Dirs() {
		parent := t.Index.FirstLink(child).Parent
		i := slices.IndexFunc(steps, func(s step) bool { return s.node == parent })
		if i < 0 {
			continue
		}
		if f := t.openParent(child, parent); f != nil {
			return f, steps[:i]
		}
	}
	return nil, nil
}

// openParent returns nil if it fails. The parent is trusted for only as long as the child is.
func (t *Tree) openParent(child, parent *index.Node) *descriptors.File {
	epoch := t.Clock.Epoch.Load()
	from := t.Descriptors.Trusted(child, epoch)
	if from == nil {
		return nil
	}
	defer from.Release()
	f, err := t.openAt(from, "..", parent)
	if err != nil {
		return nil
	}
	f.Checked.Store(epoch)
	return f
}
