//go:build linux

package locks

import (
	"cmp"
	"errors"
	"iter"
	"slices"

	"github.com/nestfs/nestfs/nfsserver/internal/export"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

// The numbers of separate ranges that the table holds. One volume cannot take
// them all, and the search for a conflict goes through all of one file's.
const (
	maxLocks          = 1 << 16
	maxLocksPerVolume = maxLocks / 4
	maxLocksPerFile   = 4096
)

// errFull reports that a lock would take the table past a limit.
var errFull = errors.New("the lock table is full")

// A table holds POSIX locks. One owner's locks on a file never overlap, and
// those of one kind never adjoin. Its zero value is empty. The caller locks.
type table struct {
	byFile        map[File][]Lock // sorted by owner, and then by offset
	count         int
	countByExport map[export.ID]int
}

// A shortage is a limit that has been met. It reads as the cause of a refusal.
type shortage string

const (
	noShortage   shortage = ""
	fileFull     shortage = "the file has too many locked ranges"
	volumeFull   shortage = "the volume has too many locked ranges"
	tableFull    shortage = "the server has too many locked ranges"
	machinesFull shortage = "too many clients use locks"
)

// shortage returns the limit that n more ranges on a file would pass, in the volume that has these exports.
func (t *table) shortage(exports []export.ID, ref inode.Ref, n int) shortage {
	onFile, inVolume := 0, 0
	for _, id := range exports {
		onFile += len(t.byFile[File{id, ref}])
		inVolume += t.countByExport[id]
	}
	switch {
	case onFile+n > maxLocksPerFile:
		return fileFull
	case inVolume+n > maxLocksPerVolume:
		return volumeFull
	case t.count+n > maxLocks:
		return tableFull
	}
	return noShortage
}

// conflict returns a lock of another owner that stands in l's way.
func (t *table) conflict(f File, l Lock) (Lock, bool) {
	held := t.byFile[f]
	for i := range held {
		// Most are ruled out by their range, which is cheaper to read than a whole lock.
		if held[i].First <= l.Last && l.First <= held[i].Last && l.excludes(held[i]) {
			return held[i], true
		}
	}
	return Lock{}, false
}

// span returns where in held the locks of l's owner that overlap l are, or where
// they would be.
func span(held []Lock, l Lock) (start, end int) {
	start, _ = slices.BinarySearchFunc(held, l, func(h, l Lock) int {
		return cmp.Or(h.compare(l.Owner), cmp.Compare(h.Last, l.First))
	})
	end = start
	for end < len(held) && held[end].Owner == l.Owner && held[end].overlaps(l) {
		end++
	}
	return start, end
}

// own returns the locks of l's owner that overlap it.
func (t *table) own(f File, l Lock) []Lock {
	start, end := span(t.byFile[f], l)
	return t.byFile[f][start:end]
}

// holdsPart reports whether l's owner has any lock within its range.
func (t *table) holdsPart(f File, l Lock) bool { return len(t.own(f, l)) > 0 }

// holdsAll reports whether l is held just as it asks.
func (t *table) holdsAll(f File, l Lock) bool {
	own := t.own(f, l)
	return len(own) == 1 && own[0].Exclusive == l.Exclusive && own[0].First <= l.First && l.Last <= own[0].Last
}

// splits reports whether clearing l would add to the count.
func (t *table) splits(f File, l Lock) bool {
	own := t.own(f, l)
	return len(own) == 1 && own[0].First < l.First && l.Last < own[0].Last
}

// set gives l to its owner, in place of what the owner had in that range. The
// caller has checked for a conflict.
func (t *table) set(f File, l Lock) {
	t.clear(f, l)
	held := t.byFile[f]
	start, end := span(held, l)
	if start > 0 && l.continues(held[start-1]) {
		start--
		l.First = held[start].First
	}
	if end < len(held) && held[end].continues(l) {
		l.Last = held[end].Last
		end++
	}
	t.store(f, slices.Replace(held, start, end, l))
}

// clear takes l's range from its owner, which may split a lock in two.
func (t *table) clear(f File, l Lock) {
	held := t.byFile[f]
	start, end := span(held, l)
	if start == end {
		return
	}
	var kept []Lock
	if first := held[start]; first.First < l.First {
		kept = append(kept, first.between(first.First, l.First-1))
	}
	if last := held[end-1]; last.Last > l.Last {
		kept = append(kept, last.between(l.Last+1, last.Last))
	}
	t.store(f, slices.Replace(held, start, end, kept...))
}

// drop removes the locks that match, and returns them.
func (t *table) drop(match func(File, Lock) bool) (dropped []Held) {
	for f, held := range t.byFile {
		t.store(f, slices.DeleteFunc(held, func(l Lock) bool {
			matches := match(f, l)
			if matches {
				dropped = append(dropped, Held{f, l})
			}
			return matches
		}))
	}
	return dropped
}

func (t *table) store(f File, held []Lock) {
	if t.byFile == nil {
		t.byFile, t.countByExport = map[File][]Lock{}, map[export.ID]int{}
	}
	added := len(held) - len(t.byFile[f])
	t.count += added
	t.countByExport[f.Export] += added
	t.byFile[f] = held
	if t.countByExport[f.Export] == 0 {
		delete(t.countByExport, f.Export)
	}
	if len(held) == 0 {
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

func (t *table) list() []Held {
	held := make([]Held, 0, t.count)
	for f, l := range t.all() {
		held = append(held, Held{f, l})
	}
	return held
}
