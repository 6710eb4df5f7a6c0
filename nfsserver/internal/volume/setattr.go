//go:build linux

package volume

import (
	"errors"
	"math"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

// ErrChanged reports that SetAttr's guard did not hold.
var ErrChanged = errors.New("the file has changed")

// SetAttr changes a file's attributes, provided that guard, if it is not nil,
// accepts the present ones.
func (c Call) SetAttr(ref inode.Ref, s inode.Settings, guard func(inode.Attr) bool) (inode.Change, error) {
	ch, err := c.change(plan{target: inode.Some(ref)}, func(ch *change) error {
		if guard != nil && !guard(ch.target.Before) {
			return ErrChanged
		}
		return ch.setAttr(s)
	})
	return ch.target.Change, err
}

func (ch *change) setAttr(s inode.Settings) error {
	v, f := ch.volume, &ch.target
	s, err := ch.permit(&f.Before, s)
	if err != nil {
		return err
	}
	if !v.pool.self.privileged && f.Node == v.tree.Index.Root && v.tree.Hidden != "" {
		s.Mode.Value |= 0o700 // or the server would be locked out of its own records
	}
	ch.intend(intent{kind: attrsChange, file: f.ref, settings: s})
	if s.Size.Set {
		f.modified = true
		if err := ch.resize(s.Size.Value); err != nil {
			return err
		}
		ch.resized = true
	}
	return ch.applySettings(s)
}

// applySettings sets all of the target's attributes but its size.
func (ch *change) applySettings(s inode.Settings) error {
	v, f := ch.volume, &ch.target
	f.modified, f.attrsOnly = true, true
	err := f.Apply(s)
	const readAndSearch = unix.S_IRUSR | unix.S_IXUSR
	gained := s.Mode.Value &^ f.Before.Mode
	if !v.pool.self.privileged && f.Node.Dir && s.Mode.Set && gained&readAndSearch != 0 {
		// The last walk may have been unable to read this directory.
		v.tree.FindAgain()
	}
	return err
}

// permit checks that the caller may make the changes, and returns them as the
// kernel would carry them out for it.
func (c Call) permit(a *inode.Attr, s inode.Settings) (inode.Settings, error) {
	who, privileged := c.caller, c.volume.pool.self.privileged
	if !privileged {
		// Programs such as tar and initdb must not fail over what cannot be had.
		s.UID.Set, s.GID.Set = false, false
	}
	s.UID.Set = s.UID.Set && s.UID.Value != ^uint32(0)
	s.GID.Set = s.GID.Set && s.GID.Value != ^uint32(0)
	s.Mode.Set = s.Mode.Set && !a.IsSymlink()
	s.Mode.Value &= 0o7777
	writable := who.granted(a)&MayWrite != 0
	explicit := s.Atime.Set && s.Atime.Value != inode.Now || s.Mtime.Set && s.Mtime.Value != inode.Now
	// Before it writes to another's setuid file, a client asks to clear the bit.
	cleared := withoutSetID(a.Mode)
	clearing := a.IsRegular() && writable && a.Mode != cleared && s.Mode.Value == cleared&0o7777

	switch {
	case s.UID.Set && !who.super && (!who.owns(a) || s.UID.Value != a.UID),
		s.GID.Set && !who.super && (!who.owns(a) || s.GID.Value != a.GID && !who.inGroup(s.GID.Value)),
		s.Mode.Set && !who.owns(a) && !clearing,
		explicit && !who.owns(a):
		return s, unix.EPERM
	case (s.Atime.Set || s.Mtime.Set) && !who.owns(a) && !writable:
		return s, unix.EACCES
	case s.Size.Set && s.Size.Value > math.MaxInt64:
		return s, unix.EFBIG
	}
	if s.Size.Set {
		if err := who.checkData(a, MayWrite); err != nil {
			return s, err
		}
	}
	gid := a.GID
	if s.GID.Set {
		gid = s.GID.Value
	}
	if s.Mode.Set && !who.super && !who.inGroup(gid) && !clearing {
		s.Mode.Value &^= unix.S_ISGID
	}
	// The kernel clears these bits itself at a chown, but spares us at a truncation.
	if s.Size.Set && !s.Mode.Set && !who.super && cleared != a.Mode && privileged {
		s.Mode = inode.Some(cleared & 0o7777)
	}
	return s, nil
}

// resize sets the target's size.
func (ch *change) resize(size uint64) error {
	fd, err := ch.target.ForWriting()
	if err != nil {
		return err
	}
	if growth := disk.RoundUp(int64(size)) - ch.target.charge; growth > 0 && !ch.volume.tree.Traits.CountsBlocks {
		if err := ch.reserve(growth); err != nil {
			return err
		}
	}
	cut := disk.Between(min(int64(size), disk.LargestFile), disk.LargestFile)
	ch.captures.SaveData(ch.target.File, cut, ch.patience)
	ch.volume.tree.Traits.FreeBeforeResize(fd, &ch.target.Before, size)
	return disk.Truncate(fd, size)
}
