//go:build linux

package volume

import (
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
