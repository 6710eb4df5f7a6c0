//go:build linux

package volume

import (
	"errors"
	"math"

	"golang.org/x/sys/unix"
)

// ErrChanged reports that SetAttr's guard did not hold.
var ErrChanged = errors.New("the file has changed")

// An Option is a value that may be absent.
type Option[T any] struct {
	Value T
	Set   bool
}

// Some returns an Option that holds v.
func Some[T any](v T) Option[T] { return Option[T]{v, true} }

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
func (v *Volume) SetAttr(cred Cred, ref Ref, s Settings, guard func(Attr) bool) (Change, error) {
	f, err := v.acquire(ref)
	if err != nil {
		return Change{}, err
	}
	defer f.release()
	change, err := v.setAttr(v.caller(cred), f, s, guard)
	if err == nil {
		err = v.syncAttrsIfStrict(f, &change.Before)
	}
	return change, err
}

func (v *Volume) setAttr(c caller, f *file, s Settings, guard func(Attr) bool) (Change, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.node.dir {
		v.namespace.Lock()
		defer v.namespace.Unlock()
	}
	st, err := f.stat()
	if err != nil {
		return Change{}, err
	}
	change := Change{v.public(&st), v.public(&st)}
	if guard != nil && !guard(change.Before) {
		return change, ErrChanged
	}
	if s, err = v.permit(c, &st.Attr, s); err != nil {
		return change, err
	}
	if f.node == v.root && v.hidden != "" && !v.pool.self.privileged {
		s.Mode.Value |= 0o700 // or the server would be locked out of its own records
	}
	var reserved int64
	if s.Size.Set {
		reserved, err = v.truncate(f, &st.Attr, int64(s.Size.Value))
	}
	if err == nil {
		f.openMu.Lock() // reopen may be borrowing the mode
		err = apply(f.fd, s)
		f.openMu.Unlock()
	}
	change.After = f.attr()
	v.settle(reserved, f.node, &change.After)
	v.changes.touch(st.Ino)
	if !v.pool.self.privileged && f.node.dir && ^st.Mode&change.After.Mode&0o500 != 0 {
		v.scanner.partial.Store(true) // it may have been closed to the last walk
		v.requestWalk()
	}
	return change, err
}

// permit checks that c may make the changes, and returns them as the kernel
// would carry them out for c.
func (v *Volume) permit(c caller, a *Attr, s Settings) (Settings, error) {
	if !v.pool.self.privileged {
		// Programs such as tar and initdb must not fail over what cannot be had.
		s.UID.Set, s.GID.Set = false, false
	}
	s.UID.Set = s.UID.Set && s.UID.Value != ^uint32(0)
	s.GID.Set = s.GID.Set && s.GID.Value != ^uint32(0)
	s.Mode.Set = s.Mode.Set && !a.isSymlink()
	s.Mode.Value &= 0o7777
	writable := c.granted(a)&MayWrite != 0
	explicit := s.Atime.Set && s.Atime.Value != Now || s.Mtime.Set && s.Mtime.Value != Now
	// Before it writes to another's setuid file, a client asks to clear the bit.
	clearing := a.isRegular() && writable && a.Mode != withoutSetID(a.Mode) && s.Mode.Value == withoutSetID(a.Mode)&0o7777

	switch {
	case s.UID.Set && !c.super && (!c.owns(a) || s.UID.Value != a.UID),
		s.GID.Set && !c.super && (!c.owns(a) || s.GID.Value != a.GID && !c.inGroup(s.GID.Value)),
		s.Mode.Set && !c.owns(a) && !clearing,
		explicit && !c.owns(a):
		return s, unix.EPERM
	case (s.Atime.Set || s.Mtime.Set) && !c.owns(a) && !writable:
		return s, unix.EACCES
	case s.Size.Set && s.Size.Value > math.MaxInt64:
		return s, unix.EFBIG
	}
	if s.Size.Set {
		if err := c.checkData(a, MayWrite); err != nil {
			return s, err
		}
	}
	gid := a.GID
	if s.GID.Set {
		gid = s.GID.Value
	}
	if s.Mode.Set && !c.super && !c.inGroup(gid) && !clearing {
		s.Mode.Value &^= unix.S_ISGID
	}
	// The kernel clears these bits itself at a chown, but spares us at a truncation.
	if mode := withoutSetID(a.Mode); s.Size.Set && !s.Mode.Set && !c.super && mode != a.Mode && v.pool.self.privileged {
		s.Mode = Some(mode & 0o7777)
	}
	return s, nil
}

// truncate sets a file's size, and returns what it reserved for that.
func (v *Volume) truncate(f *file, a *Attr, size int64) (reserved int64, err error) {
	fd, err := f.forWriting()
	if err != nil {
		return 0, err
	}
	if !v.traits.countsBlocks {
		reserved = max(0, roundUp(size)-v.charge(a))
		if err := v.reserve(reserved); err != nil {
			return 0, err
		}
	}
	return reserved, unix.Ftruncate(fd, size)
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
		return unix.UtimesNanoAt(unix.AT_FDCWD, procPath(fd), []unix.Timespec{timeOrKeep(s.Atime), timeOrKeep(s.Mtime)}, 0)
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
