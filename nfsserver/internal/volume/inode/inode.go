//go:build linux

// Package inode has the values by which the store and its callers name and describe files.
//
// A Ref is an inode number and a generation. It holds no name, so renames and
// links keep it, and nothing about the process, so restarts do too. The
// generation tells a file from a later one with the same number.
package inode

import (
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A Ref names a file for as long as the file exists.
type Ref struct {
	Ino uint64
	Gen uint32
}

// Root names the root of every volume, so mounts outlive a restore from backup.
var Root = Ref{}

// BlockSize is the unit of space. Every file costs at least one, so a limit
// also bounds the number of files, and with it the index.
const BlockSize = 4096

// MaxName is the longest name, in bytes.
const MaxName = 255

// CheckName refuses what cannot be one name in a directory.
func CheckName(name string) error {
	if len(name) > MaxName {
		return unix.ENAMETOOLONG
	}
	if name == "" || strings.IndexByte(name, '/') >= 0 || strings.IndexByte(name, 0) >= 0 {
		return unix.EACCES
	}
	return nil
}

// IsDot reports whether a name is "." or "..".
func IsDot(name string) bool { return name == "." || name == ".." }

// Time is a moment since 1970.
type Time struct {
	Sec  int64
	Nsec uint32
}

// Now, as a time to set, stands for the server's clock.
var Now = Time{Nsec: unix.UTIME_NOW}

// Time converts t.
func (t Time) Time() time.Time { return time.Unix(t.Sec, int64(t.Nsec)) }

// Attr describes a file. The zero value means "not known".
type Attr struct {
	Mode                uint32 // type and permissions, as in st_mode
	Nlink, UID, GID     uint32
	Major, Minor        uint32
	Size, Used          uint64
	Ino                 uint64
	Atime, Mtime, Ctime Time
	// Version differs after each change, even where Ctime is too coarse to show it.
	Version uint64
}

// Known reports whether a holds anything.
func (a *Attr) Known() bool { return a.Mode != 0 }

// IsDir reports whether the file is a directory.
func (a *Attr) IsDir() bool { return a.Mode&unix.S_IFMT == unix.S_IFDIR }

// IsRegular reports whether the file is a regular one.
func (a *Attr) IsRegular() bool { return a.Mode&unix.S_IFMT == unix.S_IFREG }

// IsSymlink reports whether the file is a symbolic link.
func (a *Attr) IsSymlink() bool { return a.Mode&unix.S_IFMT == unix.S_IFLNK }

// A Change is a file's attributes around a method. Before is known only if
// nothing else can have happened in between.
type Change struct{ Before, After Attr }

// An Entry is a file that a name led to.
type Entry struct {
	Ref  Ref
	Attr Attr
}

// Settings are the attributes that a caller can set.
type Settings struct {
	Mode, UID, GID Option[uint32]
	Size           Option[uint64]
	Atime, Mtime   Option[Time]
}

// An Option is a value that may be absent.
type Option[T any] struct {
	Value T
	Set   bool
}

// Some returns an Option that holds v.
func Some[T any](v T) Option[T] { return Option[T]{v, true} }
