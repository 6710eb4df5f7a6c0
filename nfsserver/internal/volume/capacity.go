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
	if v.pool.fullDisks.has(v.root.id.Load().device) {
		whole, err := v.diskCapacity()
		if err != nil {
			return disk.Capacity{}, err
		}
		available = min(free, whole.AvailableBytes)
	}
	return disk.Capacity{Bytes: uint64(u.Limit), FreeBytes: free, AvailableBytes: available, Files: uint64(u.Files) + free/inode.BlockSize, FreeFiles: free / inode.BlockSize}, nil
}

func (v *Volume) diskCapacity() (disk.Capacity, error) {
	whole, err := disk.CapacityOf(v.root.dir)
	if err != nil {
		return disk.Capacity{}, err
	}
	whole.AvailableBytes = v.pool.fullDisks.usable(v.root.id.Load().device, whole.FreeBytes)
	return whole, nil
}

// MaxFileSize returns the size of the largest file that the disk can hold. If
// that cannot be found out, as on a read-only disk, it is the largest that we count.
func (c Call) MaxFileSize() uint64 {
	v := c.volume
	if size := v.maxFileSize.Load(); size > 0 {
		return uint64(size)
	}
	size, known := disk.MaxFileSize(v.root.dir)
	if known {
		v.maxFileSize.Store(size)
	}
	return uint64(size)
}
