//go:build linux

package volume

import (
	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

// Capacity returns the limit and the room within it, or the disk's if there is no limit.
func (c Call) Capacity() (disk.Capacity, error) {
	v := c.volume
	if v.Usage().Limit == 0 {
		return v.diskCapacity()
	}
	c.awaitCountBriefly()
	if !v.Usage().Counted {
		if err := c.awaitCount(); err != nil {
			return disk.Capacity{}, err
		}
	}
	u := v.Usage()
	free := uint64(max(0, u.Limit-u.Bytes))
	available := free
	if v.diskWasFull() {
		whole, err := v.diskCapacity()
		if err != nil {
			return disk.Capacity{}, err
		}
		available = min(free, whole.AvailableBytes)
	}
	return disk.Capacity{
		Bytes: uint64(u.Limit), FreeBytes: free, AvailableBytes: available,
		Files: uint64(u.Files) + free/inode.BlockSize, FreeFiles: free / inode.BlockSize,
	}, nil
}

func (v *Volume) diskCapacity() (disk.Capacity, error) {
	whole, err := disk.CapacityOf(v.tree.Dir)
	if err != nil {
		return disk.Capacity{}, err
	}
	if whole.FreeBytes > ampleRoom {
		v.pool.fullDisks.Delete(v.tree.Device())
	} else if whole.FreeBytes <= unusableRoom && v.diskWasFull() {
		whole.AvailableBytes = 0
	}
	return whole, nil
}

// MaxFileSize returns the size of the largest file that the disk can hold. If
// that cannot be found out, as on a read-only disk, it is the largest that we count.
func (c Call) MaxFileSize() uint64 {
	v := c.volume
	if size := v.maxFileSize.Load(); size > 0 {
		return uint64(size)
	}
	size, known := disk.MaxFileSize(v.tree.Dir)
	if known {
		v.maxFileSize.Store(size)
	}
	return uint64(size)
}

// A disk that refuses a write can still report this much free: the rest of the
// write did not fit, or the file system keeps some for itself.
const unusableRoom = 2 << 20

// diskWasFull reports whether the disk has refused a write, and has not had ample
// room since. Volumes are thin, so only then does a disk's room bound theirs.
func (v *Volume) diskWasFull() bool {
	_, full := v.pool.fullDisks.Load(v.tree.Device())
	return full
}

func (v *Volume) diskIsNearlyFull() bool {
	whole, err := v.diskCapacity()
	return err == nil && whole.FreeBytes <= unusableRoom
}

func (v *Volume) noteFullDisk() { v.pool.fullDisks.Store(v.tree.Device(), true) }
