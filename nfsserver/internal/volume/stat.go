//go:build linux

package volume

import (
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// stat is Attr with what only this package needs.
type stat struct {
	Attr
	device    uint64
	birth     Time
	mountRoot bool
}

// A cName is a file name as the kernel takes it, built without allocating.
type cName [MaxName + 1]byte

func (c *cName) set(name string) unsafe.Pointer {
	c[copy(c[:MaxName], name)] = 0
	return unsafe.Pointer(c)
}

// statAt describes a name in a directory, or fd itself if name is empty.
func statAt(fd int, name string) (stat, error) { return widened.stat(fd, name) }

func statx(fd int, name string) (stat, error) {
	var x unix.Statx_t
	var buf cName
	errno := unix.EINTR
	for errno == unix.EINTR {
		_, _, errno = unix.Syscall6(unix.SYS_STATX, uintptr(fd), uintptr(buf.set(name)),
			unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT,
			unix.STATX_BASIC_STATS|unix.STATX_BTIME, uintptr(unsafe.Pointer(&x)), 0)
	}
	if errno != 0 {
		return stat{}, errno
	}
	st := stat{
		Attr: Attr{
			Mode: uint32(x.Mode), Nlink: x.Nlink, UID: x.Uid, GID: x.Gid, Major: x.Rdev_major, Minor: x.Rdev_minor,
			Size: x.Size, Used: x.Blocks * 512, Ino: x.Ino,
			Atime: timeOf(x.Atime), Mtime: timeOf(x.Mtime), Ctime: timeOf(x.Ctime),
		},
		device:    unix.Mkdev(x.Dev_major, x.Dev_minor),
		mountRoot: x.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0,
	}
	if x.Mask&unix.STATX_BTIME != 0 {
		st.birth = timeOf(x.Btime)
	}
	return st, nil
}

func timeOf(t unix.StatxTimestamp) Time { return Time{t.Sec, t.Nsec} }

// openPath pins a file of any type without following it or running its driver.
func openPath(dirFD int, name string) (int, error) {
	return unix.Openat(dirFD, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
}

// procPath names an open file for the calls that take no O_PATH descriptor.
// It leads to the file itself, even to a symlink, and no further.
func procPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }
