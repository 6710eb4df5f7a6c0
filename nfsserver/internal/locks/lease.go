//go:build linux

package locks

import "slices"

// A Lessor keeps the leases on which some locks depend.
type Lessor interface {
	// Evict frees a holder's locks on a file if its lease has ended, and reports
	// whether it freed any. It may call the Manager.
	Evict(File, Owner) bool
	// EvictAll frees every lock on some files whose lease has ended. It may call the Manager.
	EvictAll(on func(File) bool)
	// Changed says that a range may have come free. It must not block, nor call the Manager.
	Changed()
}

// noLessor is the Lessor while NFSv4 is off, and evicts every holder. That is safe:
// a holder cannot write until NFSv4 is on again, and must then reclaim its locks.
type noLessor struct{ manager *Manager }

func (n noLessor) Evict(f File, holder Owner) bool { return n.manager.ReleaseOwner(f, holder) > 0 }
func (noLessor) Changed()                          {}

func (n noLessor) EvictAll(on func(File) bool) {
	n.manager.Release(func(f File, l Lock) bool { return l.IsLeased() && on(f) })
}

// SetLessor must be called before any lock is asked for.
func (m *Manager) SetLessor(l Lessor) { m.lessor = l }

// Test returns a lock that stands in l's way, if there is one. Those whose lease
// has ended give way.
func (m *Manager) Test(f File, l Lock) (Lock, bool) {
	holder, found := m.holder(f, l)
	for found && holder.IsLeased() {
		evicted := m.lessor.Evict(holder.File, holder.Owner)
		holder, found = m.holder(f, l) // another caller may have evicted it
		if !evicted {
			break
		}
	}
	return holder.Lock, found
}

func (m *Manager) holder(f File, l Lock) (Held, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.conflict(f, l)
}

// makeRoom has the locks whose lease has ended give way, if a file has no room for another.
func (m *Manager) makeRoom(f File) {
	m.mu.Lock()
	met := m.shortage(f, maxRangesAdded)
	if met == noShortage {
		m.mu.Unlock()
		return
	}
	exports := slices.Clone(m.volumes.siblings(f.Export))
	m.mu.Unlock()
	m.lessor.EvictAll(func(other File) bool {
		return met == tableFull || slices.Contains(exports, other.Export) && (met == volumeFull || other.Ref == f.Ref)
	})
}

// Covers reports whether l's owner holds every byte of its range, in either mode.
func (m *Manager) Covers(f File, l Lock) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	next := l.First
	for _, held := range m.table.own(f, l) {
		if held.First > next {
			return false
		}
		if held.Last >= l.Last {
			return true
		}
		next = held.Last + 1
	}
	return false
}

// ReleaseOwner is Release for one owner's locks on one file.
func (m *Manager) ReleaseOwner(f File, o Owner) int {
	return m.Release(func(file File, l Lock) bool { return file == f && l.Owner == o })
}

// Retain frees all of a lease's locks but for the ranges in kept. Its client
// must ask for none meanwhile.
func (m *Manager) Retain(lease Lease, kept []Held) {
	var rest table
	m.mu.Lock()
	for f, l := range m.table.all() {
		if l.Lease == lease {
			rest.set(f, l)
		}
	}
	m.mu.Unlock()
	for _, held := range kept {
		rest.clear(held.File, held.Lock)
	}
	if rest.count == 0 {
		return
	}
	m.journal.prepare()
	var owed position
	for f, l := range rest.all() {
		at, _ := m.unlock(f, l, true) // a range that a full table cannot split stays held
		owed = max(owed, at)
	}
	m.syncFreed(owed)
}
