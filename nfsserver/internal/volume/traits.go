//go:build linux

package volume

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// traits are what we know about a backing file system.
type traits struct {
	// Syncing a file commits one ordered log, so all changes of names and attributes before it follow.
	orderedLog bool
	// Syncing a directory also stores the inodes that its new names lead to.
	syncsChildren bool
	// st_blocks is current as soon as a write returns, and holes can be found.
	countsBlocks bool
	// A growing file is given blocks past its end, which st_blocks includes.
	preallocates bool
	// Kernel file handles last only as long as the kernel's cache.
	unstableHandles bool
	// Files can have user.* attributes, and st_blocks includes the room that those take.
	hasXattrs, countsXattrs bool
}

func traitsOf(fd int) traits {
	t := traitsOfType(fd)
	_, err := unix.Getxattr(procPath(fd), xattrPrefix+"nestfs", nil)
	t.hasXattrs = err != unix.EOPNOTSUPP
	return t
}

func traitsOfType(fd int) traits {
	var fs unix.Statfs_t
	if err := unix.Fstatfs(fd, &fs); err != nil {
		return traits{}
	}
	switch uint32(fs.Type) {
	case unix.EXT4_SUPER_MAGIC:
		journalled := ext4HasJournal(fd)
		return traits{orderedLog: journalled, syncsChildren: journalled, countsBlocks: true, countsXattrs: true}
	case unix.TMPFS_MAGIC:
		return traits{orderedLog: true, syncsChildren: true, countsBlocks: true}
	case unix.XFS_SUPER_MAGIC:
		return traits{orderedLog: true, syncsChildren: true, countsBlocks: true, preallocates: true, countsXattrs: true}
	case unix.OVERLAYFS_SUPER_MAGIC:
		return traits{countsBlocks: true, preallocates: true} // it may lie on XFS
	case unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC:
		return traits{syncsChildren: true, countsBlocks: true}
	case unix.FUSE_SUPER_MAGIC:
		return traits{unstableHandles: true}
	}
	return traits{}
}

// ext4HasJournal asks sysfs. It reports false if it cannot tell.
func ext4HasJournal(fd int) bool {
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return false
	}
	device, err := os.Readlink(fmt.Sprintf("/sys/dev/block/%d:%d", unix.Major(st.Dev), unix.Minor(st.Dev)))
	if err != nil {
		return false
	}
	task, err := os.ReadFile(filepath.Join("/sys/fs/ext4", filepath.Base(device), "journal_task"))
	return err == nil && strings.TrimSpace(string(task)) != "<none>"
}

// MaxFileSize returns the size of the largest file that the disk can hold. If
// that cannot be found out, as on a read-only disk, it is the largest that we count.
func (c Call) MaxFileSize() uint64 {
	v := c.volume
	if size := v.maxFileSize.Load(); size > 0 {
		return uint64(size)
	}
	// No system call gives the figure, but a regular file refuses to seek past it.
	fd, err := unix.Open(v.root.dir, unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return largestFile
	}
	defer unix.Close(fd)
	var size int64
	for bit := int64(1) << 62; bit > 0; bit >>= 1 {
		if _, err := unix.Seek(fd, size|bit, unix.SEEK_SET); err == nil {
			size |= bit
		}
	}
	size = min(cmp.Or(size, largestFile), largestFile) // 0 if it cannot seek at all
	v.maxFileSize.Store(size)
	return uint64(size)
}
