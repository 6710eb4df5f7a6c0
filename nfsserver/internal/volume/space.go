//go:build linux

package volume

import (
	"math"

	"golang.org/x/sys/unix"
)

const (
	// BlockSize is the unit of space. Every file costs at least one, so a limit
	// also bounds the number of files, and with it the index.
	BlockSize = 4096
	// aliasCost bounds the further names of hard-linked files, which use no space.
	aliasCost = 256
	// ampleRoom is more than all running writes can have reserved in excess.
	ampleRoom = 256 << 20
)

// space counts what a volume uses. The caller holds Volume.mu.
type space struct {
	limit    int64 // 0 for none
	used     int64 // the sum of all charges
	reserved int64 // by changes in progress
}

func (s *space) room() int64 {
	if s.limit == 0 {
		return math.MaxInt64
	}
	return max(0, s.limit-s.used-s.reserved)
}

func (s *space) recharge(n *node, charge int64) {
	s.used += charge - n.charge
	n.charge = charge
}

func roundUp(n int64) int64 { return (min(n, math.MaxInt64/2) + BlockSize - 1) &^ (BlockSize - 1) }

// charge is what a file counts for: its blocks, but not the file system's own
// overhead or preallocation. Where blocks cannot be trusted, holes count too.
func (v *Volume) charge(a *Attr) int64 {
	if !a.isRegular() {
		return BlockSize
	}
	size := roundUp(int64(a.Size))
	if v.traits.countsBlocks {
		size = min(size, roundUp(int64(a.Used)))
	}
	return max(BlockSize, size)
}

// reserve sets room aside for a change, or returns ENOSPC.
func (v *Volume) reserve(n int64) error {
	v.mu.Lock()
	fits := n <= v.space.room()
	if fits {
		v.space.reserved += n
	}
	v.mu.Unlock()
	if !fits {
		v.recountSoon()
		return unix.ENOSPC
	}
	return nil
}

// settle ends a reservation, and charges n for what it has become.
func (v *Volume) settle(reserved int64, n *node, after *Attr) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.space.reserved -= reserved
	if n != nil && after.Known() && v.index.holds(n) {
		v.space.recharge(n, v.charge(after))
	}
}

// growth returns how much writing a range can add to a file's charge. Near
// the limit it is exact, so that a full volume still takes overwrites.
func (v *Volume) growth(fd int, a *Attr, offset int64, length int) int64 {
	start, end := offset&^(BlockSize-1), roundUp(offset+int64(length))
	size, charge := roundUp(int64(a.Size)), v.charge(a)
	if !v.traits.countsBlocks {
		return max(0, end-charge)
	}
	v.mu.Lock()
	ample := v.space.room() > ampleRoom
	v.mu.Unlock()
	if ample {
		return end - start
	}
	held := min(size, roundUp(int64(a.Used)))
	added := max(0, end-max(start, size))
	if held < size {
		added += holes(fd, start, min(end, size))
	}
	return max(0, held+added-charge)
}

// holes returns how much of a range has no blocks. In doubt, it is a hole.
func holes(fd int, start, end int64) (total int64) {
	for start < end {
		data, err := unix.Seek(fd, start, unix.SEEK_DATA)
		if err != nil || data >= end {
			break
		}
		hole, err := unix.Seek(fd, data, unix.SEEK_HOLE)
		if err != nil || hole <= data {
			break
		}
		total += data&^(BlockSize-1) - start
		start = roundUp(hole)
	}
	return total + max(0, end-start)
}

// SetLimit changes the limit; 0 removes it. What is over a new limit stays.
func (v *Volume) SetLimit(bytes int64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.space.limit = bytes
}

// Usage is what a volume holds.
type Usage struct {
	Limit, Bytes, Files int64
	// Counted is false until the first walk has ended.
	Counted bool
}

// Usage returns the volume's use without waiting for anything.
func (v *Volume) Usage() Usage {
	v.mu.Lock()
	defer v.mu.Unlock()
	return Usage{v.space.limit, v.space.used, int64(len(v.index.byIno)), v.scanner.indexed.Load()}
}

// Capacity is what df shows.
type Capacity struct{ Bytes, FreeBytes, Files, FreeFiles uint64 }

// Capacity returns the limit and the room within it, or the disk's if there is no limit.
func (v *Volume) Capacity() (Capacity, error) {
	if v.Usage().Limit == 0 {
		var fs unix.Statfs_t
		if err := unix.Statfs(v.dir, &fs); err != nil {
			return Capacity{}, err
		}
		// Some file systems report more than a client's signed arithmetic holds.
		unit := uint64(max(fs.Frsize, 1))
		bytes := func(blocks uint64) uint64 { return min(blocks, 1<<62/unit) * unit }
		return Capacity{bytes(fs.Blocks), bytes(fs.Bavail), fs.Files, fs.Ffree}, nil
	}
	if err := v.awaitIndex(); err != nil {
		return Capacity{}, err
	}
	u := v.Usage()
	free := uint64(max(0, u.Limit-u.Bytes))
	return Capacity{uint64(u.Limit), free, uint64(u.Files) + free/BlockSize, free / BlockSize}, nil
}
