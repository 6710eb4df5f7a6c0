//go:build linux

package volume

import (
	"math"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

// Cred is who a call is from.
type Cred struct {
	UID, GID uint32
	Groups   []uint32
}

// Perm is a set of permissions, as in one digit of a mode.
type Perm uint32

// The permissions.
const (
	MayExec Perm = 1 << iota
	MayWrite
	MayRead
)

// A caller is a Cred after squashing. The kernel sees only the server, so its
// methods hold the rules of POSIX that the kernel would apply.
type caller struct {
	Cred
	super bool
}

func (c caller) inGroup(gid uint32) bool { return c.GID == gid || slices.Contains(c.Groups, gid) }

func (c caller) owns(a *inode.Attr) bool { return c.super || c.UID == a.UID }

// granted returns what the mode allows.
func (c caller) granted(a *inode.Attr) Perm {
	switch {
	case c.super && (a.IsDir() || a.Mode&0o111 != 0):
		return MayRead | MayWrite | MayExec
	case c.super:
		return MayRead | MayWrite
	case c.UID == a.UID:
		return Perm(a.Mode >> 6 & 7)
	case c.inGroup(a.GID):
		return Perm(a.Mode >> 3 & 7)
	}
	return Perm(a.Mode & 7)
}

// checkDir checks that a is a directory which grants all of want.
func (c caller) checkDir(a *inode.Attr, want Perm) error {
	if !a.IsDir() {
		return unix.ENOTDIR
	}
	if c.granted(a)&want != want {
		return unix.EACCES
	}
	return nil
}

// checkData checks that a is a regular file which grants some of want. Its
// owner always passes, since it may have opened the file before a chmod.
func (c caller) checkData(a *inode.Attr, want Perm) error {
	switch {
	case a.IsDir():
		return unix.EISDIR
	case !a.IsRegular():
		return unix.EINVAL
	case !c.owns(a) && c.granted(a)&want == 0:
		return unix.EACCES
	}
	return nil
}

// checkSticky checks that the caller may take victim's name out of dir.
func (c caller) checkSticky(dir, victim *inode.Attr) error {
	if dir.Mode&unix.S_ISVTX != 0 && !c.owns(dir) && !c.owns(victim) {
		return unix.EPERM
	}
	return nil
}

// withoutSetID returns a regular file's mode after a write or a chown. Without
// group execute, the setgid bit grants nothing and stays.
func withoutSetID(mode uint32) uint32 {
	if mode&unix.S_IXGRP != 0 {
		mode &^= unix.S_ISGID
	}
	return mode &^ unix.S_ISUID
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
