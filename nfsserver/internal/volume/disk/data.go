//go:build linux

package disk

import (
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

// A Span is a range of a file.
type Span struct{ Offset, Length int64 }

// End returns the offset just past s.
func (s Span) End() int64 { return s.Offset + s.Length }

// Between returns the span from start up to end.
func Between(start, end int64) Span { return Span{start, end - start} }

// Holes returns how much of a range has no blocks. In doubt, it is a hole.
func Holes(fd int, start, end int64) (total int64) {
	for start < end {
		data, err := unix.Seek(fd, start, unix.SEEK_DATA)
		if err != nil || data >= end {
			break
		}
		hole, err := unix.Seek(fd, data, unix.SEEK_HOLE)
		if err != nil || hole <= data {
			break
		}
		total += data&^(inode.BlockSize-1) - start
		start = RoundUp(hole)
	}
	return total + max(0, end-start)
}

// FirstData returns the first part of s that is no hole, or else an empty span at its end. In doubt, it is data.
func FirstData(fd int, s Span) Span {
	start, err := unix.Seek(fd, s.Offset, unix.SEEK_DATA)
	switch {
	case err == unix.ENXIO || err == nil && start >= s.End():
		return Span{s.End(), 0}
	case err != nil:
		return s
	}
	end, err := unix.Seek(fd, start, unix.SEEK_HOLE)
	if err != nil || end <= start {
		end = s.End()
	}
	return Between(start, min(end, s.End()))
}

// WriteAll is pwrite, repeated until all of p is written.
func WriteAll(fd int, p []byte, offset int64) error {
	for len(p) > 0 {
		n, err := unix.Pwrite(fd, p, offset)
		if err == unix.EINTR {
			continue
		}
		if err == unix.EINVAL {
			return unix.EFBIG // past the largest offset that this file system has
		}
		if err != nil {
			return err
		}
		p, offset = p[n:], offset+int64(n)
	}
	return nil
}

// CopyRange copies a range to the same place in another file. The kernel shares the blocks if the disk can.
func CopyRange(from, to int, r Span) error {
	for r.Length > 0 {
		n, err := unix.CopyFileRange(from, new(r.Offset), to, new(r.Offset), int(r.Length), 0)
		if err == unix.EINVAL || AsUnsupported(err) == unix.EOPNOTSUPP {
			n, err = copyThroughMemory(from, to, r)
		}
		if err == unix.EINTR {
			continue
		}
		if err != nil || n == 0 {
			return err // n is 0 if the file was truncated directly on the disk
		}
		r = Between(r.Offset+int64(n), r.End())
	}
	return nil
}

func copyThroughMemory(from, to int, r Span) (int, error) {
	buf := make([]byte, r.Length)
	n, err := unix.Pread(from, buf, r.Offset)
	if err != nil {
		return 0, err
	}
	return n, WriteAll(to, buf[:n], r.Offset)
}

// AsUnsupported returns EOPNOTSUPP for each error by which a disk declines to copy or clone.
func AsUnsupported(err error) error {
	if err == unix.ENOSYS || err == unix.EXDEV || err == unix.ENOTTY {
		return unix.EOPNOTSUPP
	}
	return err
}

// Truncate sets a file's size.
func Truncate(fd int, size uint64) error {
	err := unix.Ftruncate(fd, int64(size))
	if err == unix.EINVAL {
		return unix.EFBIG // past the largest offset that this file system has
	}
	return err
}
