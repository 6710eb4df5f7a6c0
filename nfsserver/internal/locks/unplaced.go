//go:build linux

package locks

import (
	"math"
	"net/netip"
	"time"
)

// A lock is unplaced if the journal does not have its machine: it is from format 1
// or 2, or the machine's record was damaged. It keeps out every caller, even its holder.

func isUnplacedOf(client string) selector {
	return func(_ File, l Lock) bool { return l.Client == client && l.isUnplaced() }
}

// HasUnplaced reports whether a client has an unplaced lock.
func (m *Manager) HasUnplaced(client string) bool {
	m.mu.Lock()
	_, had := m.homes[client]
	m.mu.Unlock()
	return had && m.holdsAny(isUnplacedOf(client))
}

// AwaitsPlace reports whether l's process may be the holder of an unplaced lock on
// a file, and Place has yet to say.
func (m *Manager) AwaitsPlace(f File, l Lock) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	l.Machine = 0
	return !m.homes[l.Client].IsValid() && m.table.holdsPart(f, l.between(0, math.MaxUint64))
}

// Place says where the holder of a client's unplaced locks is. It frees those that
// are older than that machine's start. The rest go to the next call from that address.
func (m *Manager) Place(client string, address netip.Addr, started time.Time) (freed int) {
	if !m.HasUnplaced(client) {
		return 0
	}
	isUnplaced := isUnplacedOf(client)
	freed = m.Release(func(f File, l Lock) bool { return isUnplaced(f, l) && l.Asked <= started.UnixMilli() })
	m.journal.prepare()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.homes[client] = address
	return freed
}

// adopt gives a machine its client's unplaced locks, if it is where Place said.
// That takes no sync: if a power cut undoes it, it is done again.
func (m *Manager) adopt(c *machine) {
	client := c.machine.Client
	if home := m.homes[client]; !home.IsValid() || home != c.address {
		return
	}
	isUnplaced := isUnplacedOf(client)
	records := []record{c.sighting}
	var adopted []Held
	for f, l := range m.table.all() {
		if isUnplaced(f, l) {
			placed := l
			placed.Machine = c.machine.Machine
			adopted = append(adopted, Held{f, placed})
			// In this order, a power cut between the two loses no lock.
			records = append(records, m.changeOf(f, placed, true), m.changeOf(f, l, false))
		}
	}
	if _, err := m.journal.add(records...); err != nil {
		m.journal.repairLater(err)
	} else {
		c.recorded = c.sighting
	}
	m.table.drop(isUnplaced)
	for _, held := range adopted {
		m.table.set(held.File, held.Lock)
	}
	delete(m.homes, client)
	m.wakeAll()
}

// unlockable returns l, and its unplaced twin if the caller may free that too. Its
// holder must be able to unlock, so the name is enough while nothing speaks against the caller.
func (m *Manager) unlockable(l Lock) []Lock {
	m.mu.Lock()
	defer m.mu.Unlock()
	home, hasUnplaced := m.homes[l.Client]
	if l.Machine == 0 || !hasUnplaced || home.IsValid() || len(m.machines.named(l.Client)) > 1 {
		return []Lock{l}
	}
	twin := l
	twin.Machine = 0
	return []Lock{twin, l}
}
