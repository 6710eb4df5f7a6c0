//go:build linux

package volume

import (
	"bytes"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

// HasXattrs reports whether the disk keeps extended attributes.
func (v *Volume) HasXattrs() bool { return v.tree.Traits.HasXattrs }

// Xattr returns the value of an extended attribute, or ENODATA.
func (c Call) Xattr(ref inode.Ref, name string) ([]byte, error) {
	return readXattrs(c, ref, func(path string) ([]byte, error) { return disk.XattrValue(path, name) })
}

// XattrNames returns the names of a file's extended attributes, in order.
func (c Call) XattrNames(ref inode.Ref) ([]string, error) { return readXattrs(c, ref, disk.XattrNames) }

func readXattrs[T any](c Call, ref inode.Ref, read func(path string) ([]T, error)) ([]T, error) {
	f, attr, err := c.openAndStat(ref)
	if err != nil {
		return nil, err
	}
	defer f.Release()
	if c.caller.granted(&attr)&MayRead == 0 {
		return nil, unix.EACCES
	}
	return read(disk.ProcPath(f.FD))
}

// SetXattr gives an extended attribute a value. Flags are those of setxattr(2).
// It returns E2BIG if the file has no room for it.
func (c Call) SetXattr(ref inode.Ref, name string, value []byte, flags int) (inode.Change, error) {
	return c.changeXattrs(ref, func(ch *change, path string) error {
		others, old, err := disk.XattrSizes(path, name)
		if err != nil {
			return err
		}
		size := disk.XattrSize(name, len(value))
		if size > old && others+size > ch.volume.tree.Traits.RoomForXattrs() {
			return unix.E2BIG
		}
		if size > old {
			if err := ch.reserve(disk.RoundUp(size - old)); err != nil {
				return err
			}
		}
		before, missing := disk.XattrValue(path, name)
		ch.target.modified, ch.target.attrsOnly = true, missing == nil && bytes.Equal(before, value)
		ch.intendXattr(path, name)
		err = unix.Setxattr(path, disk.XattrPrefix+name, value, flags)
		if err == unix.ENOSPC && !ch.volume.diskIsNearlyFull() {
			return unix.E2BIG // ext4 keeps them all in one block
		}
		return err
	})
}

// RemoveXattr removes an extended attribute, or returns ENODATA.
func (c Call) RemoveXattr(ref inode.Ref, name string) (inode.Change, error) {
	return c.changeXattrs(ref, func(ch *change, path string) error {
		ch.intendXattr(path, name)
		err := unix.Removexattr(path, disk.XattrPrefix+name)
		ch.target.modified = err == nil
		return err
	})
}

func (ch *change) intendXattr(path, name string) {
	if len(name) <= inode.MaxName { // or else the kernel is about to refuse it
		ch.intend(intent{kind: xattrChanges, file: ch.target.ref, name: name, sumBefore: disk.XattrSum(path, name)})
	}
}

// changeXattrs applies the rules of xattr(7).
func (c Call) changeXattrs(ref inode.Ref, edit func(ch *change, path string) error) (inode.Change, error) {
	ch, err := c.change(plan{target: inode.Some(ref)}, func(ch *change) error {
		a := &ch.target.Before
		switch {
		case !a.IsRegular() && !a.IsDir(), a.IsDir() && a.Mode&unix.S_ISVTX != 0 && !c.caller.owns(a):
			return unix.EPERM
		case c.caller.granted(a)&MayWrite == 0:
			return unix.EACCES
		}
		return edit(ch, disk.ProcPath(ch.target.FD))
	})
	return ch.target.Change, err
}
