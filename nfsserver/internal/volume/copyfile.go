//go:build linux

package volume

import (
	"cmp"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

// copyFile copies anything but a directory. F is nil if it has been removed. A
// file with several names stays in scratch, for the others to be linked to.
func (c *copier) copyFile(o *original, f *file, toDir int, name string) error {
	if !o.finished {
		if err := c.makeInScratch(o, f); err != nil {
			return err
		}
		o.finished = true
		c.count(o)
	}
	if o.attr.Nlink > 1 {
		return unix.Linkat(c.scratch.fd, copyName(o.ref), toDir, name, 0)
	}
	c.exclude(o.ref)
	return unix.Renameat(c.scratch.fd, copyName(o.ref), toDir, name)
}

func (c *copier) makeInScratch(o *original, f *file) (err error) {
	a, name := &o.attr, copyName(o.ref)
	switch {
	case a.IsRegular():
		return c.makeRegular(o, f)
	case a.IsSymlink():
		err = unix.Symlinkat(o.target, c.scratch.fd, name)
	default:
		err = unix.Mknodat(c.scratch.fd, name, a.Mode&unix.S_IFMT|0o600, int(unix.Mkdev(a.Major, a.Minor)))
	}
	if err != nil {
		return err
	}
	made, err := disk.OpenPath(c.scratch.fd, name)
	if err != nil {
		return err
	}
	defer unix.Close(made)
	return c.finish(o, made)
}

func (c *copier) makeRegular(o *original, f *file) error {
	to, err := c.scratch.openCopy(o.ref)
	if err != nil {
		return err
	}
	defer unix.Close(to)
	if err := c.saveTheRest(o, f, to); err != nil {
		return err
	}
	// On XFS, even a truncation that changes nothing gives the file a last block of its own.
	if st, err := disk.StatAt(to, ""); err != nil || st.Size != o.attr.Size {
		if err := disk.Truncate(to, o.attr.Size); err != nil {
			return err
		}
	}
	return c.finish(o, to)
}

func (c *copier) saveTheRest(o *original, f *file, to int) error {
	whole := disk.Span{Offset: 0, Length: int64(o.attr.Size)}
	if !o.lacks(whole) {
		return nil
	}
	from, release, err := c.openData(o, f)
	if err != nil {
		return err
	}
	defer release()
	for err == nil && o.lacks(whole) {
		var copied int64
		copied, err = o.savePiece(c.scratch, from, to, whole)
		c.Bytes += copied
		err = cmp.Or(err, c.step())
	}
	return err
}

// openData opens a regular file that is in the volume, or has been kept.
func (c *copier) openData(o *original, f *file) (fd int, release func(), err error) {
	if f != nil {
		fd, err = f.forReading()
		return fd, func() {}, err
	}
	if _, kept := o.savedAttrs(); !kept {
		return -1, nil, errors.New("it has left the volume directly on the disk; try again")
	}
	name := keptName(o.ref)
	if !c.volume.pool.self.privileged {
		_ = unix.Fchmodat(c.scratch.fd, name, 0o600, 0) // if it stays closed, the open says so
	}
	fd, err = unix.Openat(c.scratch.fd, name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	return fd, func() {
		unix.Close(fd)
		_ = unix.Unlinkat(c.scratch.fd, name, 0) // only to have its space sooner
	}, err
}

// finish gives a copy the attributes of its original.
func (c *copier) finish(o *original, fd int) error {
	for name, value := range o.xattrs {
		if err := unix.Setxattr(disk.ProcPath(fd), disk.XattrPrefix+name, value, 0); err != nil {
			return fmt.Errorf("the attribute %s: %w", name, err)
		}
	}
	a := &o.attr
	s := inode.Settings{Atime: inode.Some(a.Atime), Mtime: inode.Some(a.Mtime)}
	if !a.IsSymlink() {
		s.Mode = inode.Some(a.Mode & 0o7777)
	}
	if c.volume.pool.self.privileged {
		s.UID, s.GID = inode.Some(a.UID), inode.Some(a.GID)
	}
	return disk.Apply(fd, s)
}
