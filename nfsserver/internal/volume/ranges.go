//go:build linux

package volume

import (
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

// maxCopy is the most that one Copy does, so that no change takes long.
const maxCopy = 16 << 20

// A Range is some bytes of a file.
type Range struct{ Offset, Length uint64 }

func (r Range) isValid() bool {
	return r.Offset <= disk.LargestFile && r.Length <= disk.LargestFile-r.Offset
}

func (r Range) span() disk.Span { return disk.Span{Offset: int64(r.Offset), Length: int64(r.Length)} }

// Allocate gives blocks to a range, and extends the file if it is shorter.
func (c Call) Allocate(ref inode.Ref, r Range) (inode.Attr, error) {
	return c.fallocate(ref, r, 0, r.Length)
}

// Deallocate makes a range a hole. The file keeps its size.
func (c Call) Deallocate(ref inode.Ref, r Range) (inode.Attr, error) {
	return c.fallocate(ref, r, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0)
}

// fallocate syncs at once. Clients send no commit for it, and a loop device
// writes zeros by making a hole.
func (c Call) fallocate(ref inode.Ref, r Range, mode uint32, adds uint64) (inode.Attr, error) {
	c.patience.WillWait()
	ch, err := c.change(plan{target: inode.Some(ref)}, func(ch *change) error {
		if err := ch.caller.checkData(&ch.target.Before, MayWrite); err != nil {
			return err
		}
		return ch.alterData(r, adds, func(fd int) error {
			err := error(unix.EINTR)
			for err == unix.EINTR {
				err = unix.Fallocate(fd, mode, int64(r.Offset), int64(r.Length))
			}
			return err
		})
	})
	return ch.target.After, err
}

// Copy is an unstable Write, at an offset, of some or all of a range of another
// file. A length of 0 reaches to that file's end.
func (c Call) Copy(from inode.Ref, r Range, to inode.Ref, offset uint64) (copied, verifier uint64, err error) {
	source, r, err := c.openSource(from, r)
	if err != nil {
		return 0, 0, err
	}
	defer source.Close()
	length := min(r.Length, source.Attr.Size-r.Offset, maxCopy)
	_, err = c.change(plan{target: inode.Some(to), unstable: true}, func(ch *change) error {
		verifier = c.volume.tree.Files.Verifier.Load()
		if err := ch.caller.checkData(&ch.target.Before, MayWrite); err != nil || length == 0 {
			return err
		}
		return ch.alterData(Range{offset, length}, length, func(fd int) error {
			n, err := unix.CopyFileRange(source.FD, new(int64(r.Offset)), fd, new(int64(offset)), int(length), 0)
			copied = uint64(max(n, 0))
			return disk.AsUnsupported(err)
		})
	})
	return copied, verifier, err
}

// Clone makes a file share a range of another, at an offset. It returns
// EOPNOTSUPP where the disk cannot. Shared blocks count for both files.
func (c Call) Clone(from inode.Ref, r Range, to inode.Ref, offset uint64) (inode.Attr, error) {
	source, r, err := c.openSource(from, r)
	if err != nil {
		return inode.Attr{}, err
	}
	defer source.Close()
	ch, err := c.change(plan{target: inode.Some(to)}, func(ch *change) error {
		if err := ch.caller.checkData(&ch.target.Before, MayWrite); err != nil || r.Length == 0 {
			return err
		}
		adds := r.Length
		if c.volume.tree.Traits.CountsBlocks {
			adds = min(adds, max(source.Attr.Used, 1)) // its holes stay holes
		}
		return ch.alterData(Range{offset, r.Length}, adds, func(fd int) error {
			return disk.AsUnsupported(unix.IoctlFileCloneRange(fd, &unix.FileCloneRange{
				Src_fd: int64(source.FD), Src_offset: r.Offset, Src_length: r.Length, Dest_offset: offset,
			}))
		})
	})
	return ch.target.After, err
}

// openSource opens the file that a range is copied from, and gives the range a length if it has none.
func (c Call) openSource(ref inode.Ref, r Range) (Reader, Range, error) {
	c.patience.WillWait()
	source, err := c.OpenReader(ref)
	if err != nil {
		return source, r, err
	}
	if r.Offset > source.Attr.Size {
		source.Close()
		return source, r, unix.EINVAL
	}
	if r.Length == 0 {
		r.Length = source.Attr.Size - r.Offset
	}
	return source, r, nil
}
