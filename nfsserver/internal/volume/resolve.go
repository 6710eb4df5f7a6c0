//go:build linux

package volume

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

// open opens the file that ref names. The caller releases it.
func (c Call) open(ref inode.Ref) (*file, error) {
	f, err := c.volume.openRef(ref)
	switch err {
	case errUnknown:
		return c.openUnknown(ref)
	case errMoved:
		return c.openMoved(ref)
	}
	return f, err
}

// openAndStat is open, with the file's attributes.
func (c Call) openAndStat(ref inode.Ref) (*file, inode.Attr, error) {
	f, err := c.open(ref)
	if err != nil {
		return nil, inode.Attr{}, err
	}
	st, err := f.stat()
	if err != nil {
		f.release()
		return nil, inode.Attr{}, err
	}
	return f, c.volume.shownAttr(&st), nil
}

// openRef opens a file by what the index knows now.
func (v *Volume) openRef(ref inode.Ref) (*file, error) {
	n, err := v.index.find(ref)
	if err != nil {
		return nil, err
	}
	f, err := v.openNode(n)
	if err != errMoved {
		return f, err
	}
	// One of our own renames may have been half done.
	v.namespace.Lock()
	defer v.namespace.Unlock()
	return v.openByAnyName(n)
}

// openByAnyName tries each of n's names, and forgets all but the last of those
// that fail. The caller holds the namespace lock.
func (v *Volume) openByAnyName(n *node) (*file, error) {
	for {
		f, err := v.openNode(n)
		if err != errMoved {
			return f, err
		}
		if err := v.index.tryNextLink(n); err != nil {
			return nil, err
		}
	}
}

// openNode opens n by its first name. A cached descriptor is trusted for one
// epoch, and then only if the name still leads to it.
func (v *Volume) openNode(n *node) (*file, error) {
	f, _, err := v.reach(n)
	return f, err
}

// reach is openNode. After a failure it also returns the first node on the way that could not be opened.
func (v *Volume) reach(n *node) (f *file, failed *node, err error) {
	f, steps := v.route(n)
	for i, s := range slices.Backward(steps) {
		epoch := v.pool.clock.epoch.Load()
		f, err = v.descend(f, s)
		if err != nil {
			v.forgetThoseDeleted(steps[:i+1])
			return nil, s.node, err
		}
		f.checked.Store(epoch)
	}
	return f, nil, nil
}

// descend takes a step from dir, which it releases. Dir is nil above a node that has no name.
func (v *Volume) descend(dir *file, s step) (*file, error) {
	switch {
	case s.node == v.index.root:
		return v.openRoot()
	case dir == nil:
		return nil, errMoved
	}
	defer dir.release()
	return v.openAt(dir, s.name, s.node)
}

// forgetThoseDeleted asks the files that are still open whether they exist, which may spare a walk.
func (v *Volume) forgetThoseDeleted(steps []step) {
	for _, s := range steps {
		if f := v.pool.descriptors.lookup(s.node); f != nil {
			_, _ = f.stat() // it forgets a deleted file
			f.release()
		}
	}
}

// openAt opens a name that should lead to n.
func (v *Volume) openAt(dir *file, name string, n *node) (*file, error) {
	fd, err := disk.OpenPath(dir.fd, name)
	if err == unix.ENOENT || err == unix.ENOTDIR {
		return nil, errMoved
	}
	if err != nil {
		return nil, v.pool.descriptors.freeIfExhausted(err)
	}
	if err := v.confirm(fd, n); err != nil {
		unix.Close(fd)
		return nil, err
	}
	return v.pool.descriptors.insert(v, n, fd, false), nil
}

// confirm checks that fd is the file that n stands for.
func (v *Volume) confirm(fd int, n *node) error {
	st, err := disk.StatAt(fd, "")
	if err != nil {
		return err
	}
	if st.Ino != n.ino || v.root.isOnOtherMount(&st) {
		return errMoved
	}
	gen, err := v.generation(fd, "", &st)
	if err == nil && gen != n.gen {
		v.forgetDeleted(n) // a later file has its inode number
		return errMoved
	}
	return err
}

// openChild opens a file that was just observed under the namespace lock.
func (v *Volume) openChild(dir *file, name string, n *node) (*file, error) {
	if f := v.pool.descriptors.lookup(n); f != nil {
		return f, nil
	}
	fd, err := disk.OpenPath(dir.fd, name)
	if err != nil {
		return nil, v.pool.descriptors.freeIfExhausted(err)
	}
	return v.pool.descriptors.insert(v, n, fd, false), nil
}
