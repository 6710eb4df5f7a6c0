//go:build linux

package disk

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// Traits are what we know about a backing file system.
type Traits struct {
	// Syncing a file commits one ordered log, so all changes of names and attributes before it follow.
	OrderedLog bool
	// Syncing a directory also stores the inodes that its new names lead to.
	SyncsChildren bool
	// st_blocks is current as soon as a write returns, and holes can be found.
	CountsBlocks bool
	// A growing file is given blocks past its end, which st_blocks includes.
	preallocates bool
	// Kernel file handles last only as long as the kernel's cache.
	unstableHandles bool
	// Files can have user.* attributes, and st_blocks includes the room that those take.
	HasXattrs, countsXattrs bool
}

func traitsOf(fd int) Traits {
	t := traitsOfType(fd)
	_, err := unix.Getxattr(ProcPath(fd), XattrPrefix+"nestfs", nil)
	t.HasXattrs = err != unix.EOPNOTSUPP
	return t
}

func traitsOfType(fd int) Traits {
	var fs unix.Statfs_t
	if err := unix.Fstatfs(fd, &fs); err != nil {
		return Traits{}
	}
	switch uint32(fs.Type) {
	case unix.EXT4_SUPER_MAGIC:
		journalled := ext4HasJournal(fd)
		return Traits{OrderedLog: journalled, SyncsChildren: journalled, CountsBlocks: true, countsXattrs: true}
	case unix.TMPFS_MAGIC:
		return Traits{OrderedLog: true, SyncsChildren: true, CountsBlocks: true}
	case unix.XFS_SUPER_MAGIC:
		return Traits{OrderedLog: true, SyncsChildren: true, CountsBlocks: true, preallocates: true, countsXattrs: true}
	case unix.OVERLAYFS_SUPER_MAGIC:
		return Traits{CountsBlocks: true, preallocates: true} // it may lie on XFS
	case unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC:
		return Traits{SyncsChildren: true, CountsBlocks: true}
	case unix.FUSE_SUPER_MAGIC:
		return Traits{unstableHandles: true}
	}
	return Traits{}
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

// MaxFileSize returns the size of the largest file that a directory can hold, or else LargestFile.
func MaxFileSize(dir string) (size int64, known bool) {
	// No system call gives the figure, but a regular file refuses to seek past it.
	fd, err := unix.Open(dir, unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return LargestFile, false
	}
	defer unix.Close(fd)
	for bit := int64(1) << 62; bit > 0; bit >>= 1 {
		if _, err := unix.Seek(fd, size|bit, unix.SEEK_SET); err == nil {
			size |= bit
		}
	}
	return min(cmp.Or(size, LargestFile), LargestFile), true // size is 0 if it cannot seek at all
}

// Capacity is what df shows.
type Capacity struct {
	Bytes, FreeBytes uint64
	// AvailableBytes is less than FreeBytes if the disk has run out first.
	AvailableBytes   uint64
	Files, FreeFiles uint64
}

// CapacityOf returns what the file system that holds a directory says of itself.
func CapacityOf(dir string) (Capacity, error) {
	var fs unix.Statfs_t
	if err := unix.Statfs(dir, &fs); err != nil {
		return Capacity{}, err
	}
	free := bytesOf(fs.Bavail, &fs)
	return Capacity{bytesOf(fs.Blocks, &fs), free, free, fs.Files, fs.Ffree}, nil
}

// FreeBytes returns the room on an open file's disk, or 0 if the disk does not say.
func FreeBytes(fd int) int64 {
	var fs unix.Statfs_t
	if err := unix.Fstatfs(fd, &fs); err != nil || fs.Frsize <= 0 {
		return 0
	}
	return int64(bytesOf(fs.Bavail, &fs))
}

// bytesOf is capped, as some file systems report more than a client's signed arithmetic holds.
func bytesOf(blocks uint64, fs *unix.Statfs_t) uint64 {
	unit := uint64(max(fs.Frsize, 1))
	return min(blocks, 1<<62/unit) * unit
}
