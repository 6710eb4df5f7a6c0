//go:build linux

// Package disk knows the kernel and its file systems: which system call does a
// thing, what each file system promises, and what a file counts for on it.
//
// It works on descriptors, and knows no volume. Its one lock guards the modes
// that OpenAsOwner has widened, and no other is taken under it.
package disk

import (
	"strconv"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

// Stat is Attr with what only the store needs.
type Stat struct {
	inode.Attr
	Device    uint64
	Birth     inode.Time
	MountRoot bool
}

// A cName is a file name as the kernel takes it, built without allocating.
type cName [inode.MaxName + 1]byte

func (c *cName) set(name string) unsafe.Pointer {
	c[copy(c[:inode.MaxName], name)] = 0
	return unsafe.Pointer(c)
}

// StatAt describes a name in a directory, or fd itself if name is empty. It gives
// the true mode, and takes no lock unless some file was widened meanwhile.
func StatAt(fd int, name string) (Stat, error) {
	w := &widened
	ended := w.ended.Load()
	st, err := statx(fd, name)
	if err != nil || w.begun.Load() == ended {
		return st, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	st, err = statx(fd, name) // the inode is in the kernel's cache now
	if mode, found := w.modes[inodeID{st.Device, st.Ino}]; found {
		st.Mode = mode
	}
	return st, err
}

func statx(fd int, name string) (Stat, error) {
	var x unix.Statx_t
	var buf cName
	errno := unix.EINTR
	for errno == unix.EINTR {
		_, _, errno = unix.Syscall6(unix.SYS_STATX, uintptr(fd), uintptr(buf.set(name)),
			unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT,
			unix.STATX_BASIC_STATS|unix.STATX_BTIME, uintptr(unsafe.Pointer(&x)), 0)
	}
	if errno != 0 {
		return Stat{}, errno
	}
	st := Stat{
		Attr: inode.Attr{
			Mode: uint32(x.Mode), Nlink: x.Nlink, UID: x.Uid, GID: x.Gid, Major: x.Rdev_major, Minor: x.Rdev_minor,
			Size: x.Size, Used: x.Blocks * 512, Ino: x.Ino,
			Atime: timeOf(x.Atime), Mtime: timeOf(x.Mtime), Ctime: timeOf(x.Ctime),
		},
		Device:    unix.Mkdev(x.Dev_major, x.Dev_minor),
		MountRoot: x.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0,
	}
	if x.Mask&unix.STATX_BTIME != 0 {
		st.Birth = timeOf(x.Btime)
	}
	return st, nil
}

func timeOf(t unix.StatxTimestamp) inode.Time { return inode.Time{Sec: t.Sec, Nsec: t.Nsec} }

// OpenPath pins a file of any type without following it or running its driver.
func OpenPath(dirFD int, name string) (int, error) {
	return unix.Openat(dirFD, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
}

// ProcPath names an open file for the calls that take no O_PATH descriptor.
// It leads to the file itself, even to a symlink, and no further.
func ProcPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// OpenDir pins the directory at a path.
func OpenDir(dir string) (int, error) {
	return unix.Open(dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
}

// Readlink returns the target of a pinned symlink.
func Readlink(fd int) (string, error) {
	var buf [unix.PathMax]byte
	n, err := unix.Readlinkat(fd, "", buf[:])
	return string(buf[:max(n, 0)]), err
}

// CtimeTick is as coarse as any file system's clock. A directory that changed
// more recently can change again, and keep its ctime.
const CtimeTick = 2 * time.Second

// Apply sets all but the size. The owner goes first, as it clears setuid.
func Apply(fd int, s inode.Settings) error {
	if s.UID.Set || s.GID.Set {
		if err := unix.Fchownat(fd, "", idOrKeep(s.UID), idOrKeep(s.GID), unix.AT_EMPTY_PATH); err != nil {
			return err
		}
	}
	if s.Mode.Set {
		if err := unix.Chmod(ProcPath(fd), s.Mode.Value); err != nil {
			return err
		}
	}
	if s.Atime.Set || s.Mtime.Set {
		times := []unix.Timespec{timeOrKeep(s.Atime), timeOrKeep(s.Mtime)}
		return unix.UtimesNanoAt(unix.AT_FDCWD, ProcPath(fd), times, 0)
	}
	return nil
}

func idOrKeep(id inode.Option[uint32]) int {
	if id.Set {
		return int(id.Value)
	}
	return -1
}

func timeOrKeep(t inode.Option[inode.Time]) unix.Timespec {
	if t.Set {
		return unix.Timespec{Sec: t.Value.Sec, Nsec: int64(t.Value.Nsec)}
	}
	return unix.Timespec{Nsec: unix.UTIME_OMIT}
}
