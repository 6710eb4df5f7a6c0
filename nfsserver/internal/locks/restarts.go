//go:build linux

package locks

import (
	"net/netip"
	"slices"
	"time"
)

// ReleaseRestarted frees the version 3 locks that a client asked for before it
// started, if it last called from one of these addresses.
func (m *Manager) ReleaseRestarted(client string, addresses []netip.Addr, started time.Time) int {
	restarted := m.machinesAt(client, addresses)
	// Most notices are greetings, which give a start before any lock. Those search no table.
	if len(restarted) == 0 || started.UnixMilli() < 0 {
		return 0
	}
	return m.Release(func(_ File, l Lock) bool {
		return l.Asked <= started.UnixMilli() && slices.Contains(restarted, l.withoutProcess())
	})
}

func (m *Manager) machinesAt(client string, addresses []netip.Addr) (found []Owner) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, c := range m.machines.named(client) {
		if slices.Contains(addresses, c.address) {
			found = append(found, c.machine)
		}
	}
	return found
}

// ReleaseEarlierRuns frees the locks that a version 4 client held before it
// restarted, if it took them from the address where it is now. A run that is
// still connected is a namesake's, or has yet to be found dead, and keeps its locks.
func (m *Manager) ReleaseEarlierRuns(now Lease, address netip.Addr) int {
	return m.Release(func(_ File, l Lock) bool {
		if !l.IsLeased() || l.Lease.Client != now.Client || l.Lease == now {
			return false
		}
		c := m.machines.of(l.Owner)
		return c != nil && c.address == address && !c.isConnected()
	})
}

// noteClash logs that a lock is in the way of another machine with its holder's host name.
func (m *Manager) noteClash(holder, asker Owner) {
	if holder.Client != asker.Client || holder.Lease.Client != asker.Lease.Client {
		return
	}
	theirs, ours := m.machines.of(holder), m.machines.of(asker)
	if ours == nil || theirs == ours {
		return
	}
	m.clashLog.Do(func() {
		holdersAddress := "not recorded"
		if theirs != nil {
			holdersAddress = theirs.address.String()
		}
		m.log.Warn("a lock is held by another client with the same host name; if both are running, rename one, "+
			"and if the holder is dead, run nestfs locks release",
			"client", asker.Client, "holder", holdersAddress, "caller", ours.address)
	})
}
