//go:build linux

package volume

import (
	"errors"
	"math"

	"golang.org/x/sys/unix"
)

// ErrChanged reports that SetAttr's guard did not hold.
var ErrChanged = errors.New("the file has changed")

// Now, as a time to set, stands for the server's clock.
var Now = Time{Nsec: unix.UTIME_NOW}

// Settings are the attributes that a caller can set.
type Settings struct {
	Mode, UID, GID Option[uint32]
	Size           Option[uint64]
	Atime, Mtime   Option[Time]
}

// SetAttr changes a file's attributes, provided that guard, if it is not nil,
// accepts the present ones.
func (c Call) SetAttr(ref Ref, s Settings, guard func(Attr) bool) (Change, error) {
	ch, err := c.change(plan{target: Some(ref)}, func(ch *change) error {
		if guard != nil && !guard(ch.target.Before) {
			return ErrChanged
		}
		return ch.setAttr(s)
	})
	return ch.target.Change, err
}

func (ch *change) setAttr(s Settings) error {
	v, f := ch.volume, &ch.target
	s, err := ch.permit(&f.Before, s)
	if err != nil {
		return err
	}
	if !v.pool.self.privileged && f.node == v.index.root && v.hidden != "" {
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
func (ch *change) applySettings(s Settings) error {
	v, f := ch.volume, &ch.target
	f.modified, f.attrsOnly = true, true
	f.openMu.Lock() // openAsOwner may have widened the mode for a moment
	err := apply(f.fd, s)
	f.openMu.Unlock()
	const readAndSearch = unix.S_IRUSR | unix.S_IXUSR
	gained := s.Mode.Value &^ f.Before.Mode
	if !v.pool.self.privileged && f.node.dir && s.Mode.Set && gained&readAndSearch != 0 {
		// The last walk may have been unable to read this directory.
		v.walker.invalidate(func() { v.index.setComplete(false) })
	}
	return err
}

// permit checks that the caller may make the changes, and returns them as the
// kernel would carry them out for it.
func (c Call) permit(a *Attr, s Settings) (Settings, error) {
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
	explicit := s.Atime.Set && s.Atime.Value != Now || s.Mtime.Set && s.Mtime.Value != Now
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
		s.Mode = Some(cleared & 0o7777)
	}
	return s, nil
}

// resize sets the target's size.
func (ch *change) resize(size uint64) error {
	fd, err := ch.target.forWriting()
	if err != nil {
		return err
	}
	if growth := roundUp(int64(size)) - ch.target.charge; growth > 0 && !ch.volume.traits.countsBlocks {
		if err := ch.reserve(growth); err != nil {
			return err
		}
	}
	ch.preserveData(between(min(int64(size), largestFile), largestFile))
	ch.freeBeforeResize(fd, size)
	return truncate(fd, size)
}

func truncate(fd int, size uint64) error {
	err := unix.Ftruncate(fd, int64(size))
	if err == unix.EINVAL {
		return unix.EFBIG // past the largest offset that this file system has
	}
	return err
}

// apply sets all but the size. The owner goes first, as it clears setuid.
func apply(fd int, s Settings) error {
	if s.UID.Set || s.GID.Set {
		if err := unix.Fchownat(fd, "", idOrKeep(s.UID), idOrKeep(s.GID), unix.AT_EMPTY_PATH); err != nil {
			return err
		}
	}
	if s.Mode.Set {
		if err := unix.Chmod(procPath(fd), s.Mode.Value); err != nil {
			return err
		}
	}
	if s.Atime.Set || s.Mtime.Set {
		times := []unix.Timespec{timeOrKeep(s.Atime), timeOrKeep(s.Mtime)}
		return unix.UtimesNanoAt(unix.AT_FDCWD, procPath(fd), times, 0)
	}
	return nil
}

func idOrKeep(id Option[uint32]) int {
	if id.Set {
		return int(id.Value)
	}
	return -1
}

func timeOrKeep(t Option[Time]) unix.Timespec {
	if t.Set {
		return unix.Timespec{Sec: t.Value.Sec, Nsec: int64(t.Value.Nsec)}
	}
	return unix.Timespec{Nsec: unix.UTIME_OMIT}
}
