//go:build linux

package volume

import (
	"cmp"
	"slices"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
)

// spans is a set of bytes. Its members are in order, and never touch. The caller locks.
type spans []disk.Span

// after returns the place of the first member that ends at an offset or later.
func (ss spans) after(offset int64) int {
	i, _ := slices.BinarySearchFunc(ss, offset, func(s disk.Span, offset int64) int { return cmp.Compare(s.End(), offset) })
	return i
}

func (ss *spans) add(s disk.Span) {
	first := ss.after(s.Offset)
	last := first
	for ; last < len(*ss) && (*ss)[last].Offset <= s.End(); last++ {
		s = disk.Between(min(s.Offset, (*ss)[last].Offset), max(s.End(), (*ss)[last].End()))
	}
	*ss = slices.Replace(*ss, first, last, s)
}

// firstGap returns the first part of s that is not in the set. Its length is 0 if there is none.
func (ss spans) firstGap(s disk.Span) disk.Span {
	start, end := s.Offset, s.End()
	for _, member := range ss[ss.after(start):] {
		if member.Offset > start {
			end = min(end, member.Offset)
			break
		}
		start = member.End()
	}
	return disk.Span{Offset: start, Length: max(0, end-start)}
}
