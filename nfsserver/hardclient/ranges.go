package hardclient

import (
	"math"
	"slices"

	"github.com/nestfs/nestfs/nfsserver/internal/compound"
)

// A Range is some bytes of a file, and how they are locked.
type Range = compound.Range

// ranges are one owner's locks on a file. They do not overlap, and two of one kind do not touch.
// No method changes its receiver.
type ranges []Range

// without returns the ranges after an unlock.
func (held ranges) without(r Range) (rest ranges) {
	for _, old := range held {
		if !overlap(old, r) {
			rest = append(rest, old)
			continue
		}
		if old.First < r.First {
			rest = append(rest, Range{First: old.First, Last: r.First - 1, Exclusive: old.Exclusive})
		}
		if old.Last > r.Last {
			rest = append(rest, Range{First: r.Last + 1, Last: old.Last, Exclusive: old.Exclusive})
		}
	}
	return rest
}

// with returns the ranges after a lock, which replaces what was there.
func (held ranges) with(r Range) ranges {
	rest := slices.DeleteFunc(held.without(r), func(old Range) bool {
		touches := old.Exclusive == r.Exclusive && (precedes(old, r) || precedes(r, old))
		if touches {
			r.First, r.Last = min(r.First, old.First), max(r.Last, old.Last)
		}
		return touches
	})
	return append(rest, r)
}

// blocking returns a range that keeps another owner from r.
func (held ranges) blocking(r Range) (_ Range, found bool) {
	for _, old := range held {
		if overlap(old, r) && (old.Exclusive || r.Exclusive) {
			return old, true
		}
	}
	return Range{}, false
}

func overlap(a, b Range) bool  { return a.First <= b.Last && b.First <= a.Last }
func precedes(a, b Range) bool { return a.Last != math.MaxUint64 && a.Last+1 == b.First }
