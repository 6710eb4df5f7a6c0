//go:build linux

// Package locks holds byte-range locks: a pure table, a journal that lets it
// outlive the process, and a manager that joins the two and lets callers wait.
package locks

import (
	"errors"
	"iter"
	"slices"

	"github.com/nestfs/nestfs/nfsserver/internal/export"
	"github.com/nestfs/nestfs/nfsserver/internal/volume"
)

// The numbers of separate ranges that the table holds. One export cannot take
// them all, and each change goes through all of one file's.
const (
	maxLocks          = 1 << 16
	maxLocksPerExport = maxLocks / 4
	maxLocksPerFile   = 4096
)

// ErrFull reports that a lock would take the table past a limit.
var ErrFull = errors.New("the lock table is full")

// A File is what is locked.
type File struct {
	Export export.ID
	Ref    volume.Ref
}

// An Owner is a process on a client. Its address plays no part, as address
// translation can change it or give two clients the same one.
type Owner struct {
	Client string
	SVID   uint32
}

// A Lock covers the bytes from First to Last, both included.
type Lock struct {
	Owner
	First, Last uint64
	Exclusive   bool
	// Asked is when its owner last asked for any part of it, in milliseconds
	// since 1970. The Manager sets it.
	Asked int64
}

func (l Lock) overlaps(other Lock) bool { return l.First <= other.Last && other.First <= l.Last }

// adjoins reports whether two ranges overlap or leave no byte between them.
func (l Lock) adjoins(other Lock) bool {
	return l.overlaps(other) || max(l.First, other.First)-1 == min(l.Last, other.Last)
}

// A table holds POSIX locks. One owner's locks on a file never overlap, and
// those of one kind never adjoin. Its zero value is empty.
type table struct {
	byFile        map[File][]Lock
	count         int
	countByExport map[export.ID]int
}

// fits reports whether a file can have n more ranges.
func (t *table) fits(f File, n int) bool {
	return t.count+n <= maxLocks && t.countByExport[f.Export]+n <= maxLocksPerExport && len(t.byFile[f])+n <= maxLocksPerFile
}

// conflict returns a lock of another owner that stands in l's way.
func (t *table) conflict(f File, l Lock) (Lock, bool) {
	for _, held := range t.byFile[f] {
		if held.Owner != l.Owner && held.overlaps(l) && (held.Exclusive || l.Exclusive) {
			return held, true
		}
	}
	return Lock{}, false
}

// holdsPart reports whether l's owner has any lock within its range.
func (t *table) holdsPart(f File, l Lock) bool {
	return slices.ContainsFunc(t.byFile[f], func(held Lock) bool { return held.Owner == l.Owner && held.overlaps(l) })
}

// holdsAll reports whether l is held just as it asks.
func (t *table) holdsAll(f File, l Lock) bool {
	return slices.ContainsFunc(t.byFile[f], func(held Lock) bool {
		return held.Owner == l.Owner && held.Exclusive == l.Exclusive && held.First <= l.First && l.Last <= held.Last
	})
}

// set gives l to its owner, in place of what the owner had in that range. The
// caller has checked for a conflict.
func (t *table) set(f File, l Lock) {
	t.clear(f, l)
	asked := l
	rest := slices.DeleteFunc(t.byFile[f], func(held Lock) bool {
		merges := held.Owner == l.Owner && held.Exclusive == l.Exclusive && held.adjoins(asked)
		if merges {
			l.First, l.Last = min(l.First, held.First), max(l.Last, held.Last)
		}
		return merges
	})
	t.store(f, append(rest, l))
}

// clear takes l's range from its owner, which may split a lock in two.
func (t *table) clear(f File, l Lock) {
	var ends []Lock
	rest := slices.DeleteFunc(t.byFile[f], func(held Lock) bool {
		if held.Owner != l.Owner || !held.overlaps(l) {
			return false
		}
		if held.First < l.First {
			ends = append(ends, Lock{held.Owner, held.First, l.First - 1, held.Exclusive, held.Asked})
		}
		if held.Last > l.Last {
			ends = append(ends, Lock{held.Owner, l.Last + 1, held.Last, held.Exclusive, held.Asked})
		}
		return true
	})
	t.store(f, append(rest, ends...))
}

// splits reports whether clearing l would add to the count.
func (t *table) splits(f File, l Lock) bool {
	return slices.ContainsFunc(t.byFile[f], func(held Lock) bool {
		return held.Owner == l.Owner && held.First < l.First && l.Last < held.Last
	})
}

// drop removes the locks that match, and returns how many there were.
func (t *table) drop(match func(File, Lock) bool) int {
	before := t.count
	for f, held := range t.byFile {
		t.store(f, slices.DeleteFunc(held, func(l Lock) bool { return match(f, l) }))
	}
	return before - t.count
}

func (t *table) store(f File, held []Lock) {
	if t.byFile == nil {
		t.byFile, t.countByExport = map[File][]Lock{}, map[export.ID]int{}
	}
	added := len(held) - len(t.byFile[f])
	t.count += added
	if t.countByExport[f.Export] += added; t.countByExport[f.Export] == 0 {
		delete(t.countByExport, f.Export)
	}
	if t.byFile[f] = held; len(held) == 0 {
		delete(t.byFile, f)
	}
}

func (t *table) all() iter.Seq2[File, Lock] {
	return func(yield func(File, Lock) bool) {
		for f, held := range t.byFile {
			for _, l := range held {
				if !yield(f, l) {
					return
				}
			}
		}
	}
}
