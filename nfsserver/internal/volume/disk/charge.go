//go:build linux

package disk

import (
	"math"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

const (
	// LargestFile leaves room to add sizes up. Nothing past it can be written, as it could not be counted.
	LargestFile = 1 << 62
	// XFS preallocates nothing for a file smaller than this.
	preallocatesFrom = 64 << 10
)

// RoundUp rounds to whole blocks, and stops at LargestFile.
func RoundUp(n int64) int64 {
	return (min(n, LargestFile) + inode.BlockSize - 1) &^ (inode.BlockSize - 1)
}

// Extras are what a file's blocks hold besides its data.
type Extras struct {
	preallocated int64 // bytes past its end
	Xattrs       bool
}

// Charge is what a file counts for: its blocks, but not the file system's own
// overhead, nor the bytes preallocated past its end. Where blocks cannot be
// trusted, holes count too.
func (t Traits) Charge(a *inode.Attr, x Extras) int64 {
	var bytes int64
	switch {
	case a.IsDir():
		bytes = RoundUp(int64(a.Used)) // on ext4 it never shrinks, whatever is removed
	case a.IsRegular() && x.Xattrs:
		bytes = RoundUp(int64(a.Used) - x.preallocated)
	case a.IsRegular() && t.CountsBlocks:
		bytes = min(RoundUp(int64(a.Size)), RoundUp(int64(a.Used)-x.preallocated))
	case a.IsRegular():
		bytes = RoundUp(int64(a.Size))
	}
	return max(inode.BlockSize, bytes)
}

// mayBePreallocated reports whether it is worth asking for a file's extents.
func (t Traits) mayBePreallocated(a *inode.Attr) bool {
	return t.preallocates && a.IsRegular() && a.Size >= preallocatesFrom &&
		a.Used > inode.BlockSize && int64(a.Used) != RoundUp(int64(a.Size))
}

// xattrsMayCount reports whether it is worth asking for a file's attributes.
// Those that fit its inode take no room, and a sparse file's are among its blocks anyway.
func (t Traits) xattrsMayCount(a *inode.Attr) bool {
	return t.countsXattrs && a.IsRegular() && int64(a.Used) > max(inode.BlockSize, RoundUp(int64(a.Size)))
}

// ChargeOpen returns the charge of the file that pin holds.
func (t Traits) ChargeOpen(a *inode.Attr, pin int, forReading func() (int, error)) int64 {
	var x Extras
	if t.xattrsMayCount(a) {
		names, err := XattrNames(ProcPath(pin))
		x.Xattrs = len(names) > 0 || err == unix.E2BIG
	}
	if t.mayBePreallocated(a) {
		if fd, err := forReading(); err == nil {
			x.preallocated = allocatedPast(fd, a.Size)
		}
	}
	return t.Charge(a, x)
}

// ChargeAt returns the charge of a file in a directory, without keeping it open.
func (t Traits) ChargeAt(dirFD int, name string, a *inode.Attr) int64 {
	if !t.mayBePreallocated(a) && !t.xattrsMayCount(a) {
		return t.Charge(a, Extras{})
	}
	pin, err := OpenPath(dirFD, name)
	if err != nil {
		return t.Charge(a, Extras{})
	}
	defer unix.Close(pin)
	fd := -1
	charge := t.ChargeOpen(a, pin, func() (int, error) {
		fd, err = openRegular(pin)
		return fd, err
	})
	if fd >= 0 {
		unix.Close(fd)
	}
	return charge
}

// openRegular opens a pinned file for reading, having made sure that it is no device or FIFO.
func openRegular(pin int) (int, error) {
	if st, err := StatAt(pin, ""); err != nil || !st.IsRegular() {
		return -1, unix.EINVAL
	}
	return unix.Open(ProcPath(pin), unix.O_RDONLY|unix.O_CLOEXEC, 0)
}

// allocatedPast returns how much a file has allocated past its size. In doubt, it is 0.
func allocatedPast(fd int, size uint64) (total int64) {
	const fsIocFiemap = 0xc020660b
	var request struct { // struct fiemap
		start, length          uint64
		flags, mapped, room, _ uint32
		extents                [16]struct {
			logical, physical, length uint64
			_                         [4]uint64
		}
	}
	end := uint64(RoundUp(int64(size)))
	request.start, request.length, request.room = end, math.MaxInt64-end, uint32(len(request.extents))
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), fsIocFiemap, uintptr(unsafe.Pointer(&request)))
	if errno != 0 {
		return 0
	}
	for _, e := range request.extents[:min(request.mapped, request.room)] {
		total += max(0, int64(e.logical+e.length)-int64(max(e.logical, end)))
	}
	return total
}

// XFS gives a growing file blocks past its end, which are not charged. If the
// end then jumps over them, they would be the file's for good, and look like any
// others. So they are freed first, as the hole that the caller asks for.

// reorderedWithin is how far past the end a write may be only because it has overtaken
// others, which will fill the gap. It is what one connection can have in progress.
const reorderedWithin = 16 << 20

// FreeBeforeResize is called before a file is given a size.
func (t Traits) FreeBeforeResize(fd int, a *inode.Attr, size uint64) {
	t.freePreallocation(fd, a, RoundUp(int64(size)), 0)
}

// FreeBeforeWrite is called before a file gets data at an offset.
func (t Traits) FreeBeforeWrite(fd int, a *inode.Attr, offset uint64) {
	t.freePreallocation(fd, a, int64(offset)&^(inode.BlockSize-1), reorderedWithin)
}

// freePreallocation frees the blocks from a file's end to an offset, if that is more than slack away.
func (t Traits) freePreallocation(fd int, a *inode.Attr, offset, slack int64) {
	gap := Between(RoundUp(int64(a.Size)), offset)
	if gap.Length > slack && t.mayBePreallocated(a) && allocatedPast(fd, a.Size) > 0 {
		// After a failure the blocks are still there, and are charged.
		_ = unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, gap.Offset, gap.Length)
	}
}
