//go:build linux

package volume

import "golang.org/x/sys/unix"

// XFS gives a growing file blocks past its end, which are not charged. If the
// end then jumps over them, they would be the file's for good, and look like any
// others. So they are freed first, as the hole that the caller asks for.

// reorderedWithin is how far past the end a write may be only because it has overtaken
// others, which will fill the gap. It is what one connection can have in progress.
const reorderedWithin = 16 << 20

// freeBeforeResize is called before the target is given a size.
func (ch *change) freeBeforeResize(fd int, size uint64) {
	ch.freePreallocation(fd, roundUp(int64(size)), 0)
}

// freeBeforeWrite is called before the target gets data at an offset.
func (ch *change) freeBeforeWrite(fd int, offset uint64) {
	ch.freePreallocation(fd, int64(offset)&^(BlockSize-1), reorderedWithin)
}

// freePreallocation frees the blocks from the target's end to an offset, if that is more than slack away.
func (ch *change) freePreallocation(fd int, offset, slack int64) {
	a := &ch.target.Before
	gap := between(roundUp(int64(a.Size)), offset)
	if gap.length > slack && ch.volume.traits.mayBePreallocated(a) && allocatedPast(fd, a.Size) > 0 {
		// After a failure the blocks are still there, and are charged.
		_ = unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, gap.offset, gap.length)
	}
}
