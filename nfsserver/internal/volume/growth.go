//go:build linux

package volume

import (
	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

// ampleRoom is more than all running writes can have reserved in excess.
const ampleRoom = 256 << 20

// growth returns how much the target's charge can grow when a range gets at most
// so many bytes. Near the limit it is exact, so that a full volume still takes overwrites.
func (ch *change) growth(fd int, w disk.Span, adds uint64) int64 {
	v, a, charge := ch.volume, &ch.target.Before, ch.target.charge
	start, end := w.Offset&^(inode.BlockSize-1), disk.RoundUp(w.Offset+w.Length)
	most := end - start
	switch {
	case adds == 0:
		return 0
	case !v.traits.CountsBlocks:
		return max(0, end-charge)
	case adds < uint64(w.Length):
		most = disk.RoundUp(int64(adds))
	}
	if v.ledger.room() > ampleRoom+most {
		return most
	}
	size := disk.RoundUp(int64(a.Size))
	held := min(size, disk.RoundUp(int64(a.Used)), charge)
	added := max(0, end-max(start, size))
	if held < size {
		added += min(disk.Holes(fd, start, min(end, size)), size-held) // allocated but unwritten blocks pass for holes
	}
	if held == 0 {
		added -= inode.BlockSize // which an empty file is charged for already
	}
	return min(max(0, added), most)
}
