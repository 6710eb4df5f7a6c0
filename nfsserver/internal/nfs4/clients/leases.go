//go:build linux

package clients

import (
	"context"
	"maps"
	"net/netip"
	"time"

	"github.com/nestfs/nestfs/nfsserver/internal/locks"
)

// Advance moves the clock by one Tick, and forgets the clients whose lease has run out.
func (t *Table) Advance() {
	t.mu.Lock()
	t.now++
	for _, c := range t.clients {
		if c.running == 0 && t.now-c.renewed > t.lease {
			t.forget(c)
		}
	}
	maps.DeleteFunc(t.awaited, func(_ locks.Lease, until ticks) bool { return t.now > until })
	t.mu.Unlock()
	t.waiters.advance()
}

// Changed is called by the lock manager when a range may have come free.
func (t *Table) Changed() { t.waiters.wake() }

// Evict frees a holder's locks on a file, if its lease has ended.
func (t *Table) Evict(f locks.File, holder locks.Owner) bool {
	t.revoking.Lock()
	defer t.revoking.Unlock()
	if t.isLeaseRunning(holder.Lease) {
		return false
	}
	n := t.locks.ReleaseOwner(f, holder)
	if n > 0 {
		t.log.Warn("freed locks that another client wants, as their holder has been silent for its lease; "+
			"if it comes back, its writes under them fail", "client", holder.Client, "locks", n)
	}
	return n > 0
}

func (t *Table) isLeaseRunning(lease locks.Lease) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := t.confirmed[lease.Client]
	_, isAwaited := t.awaited[lease]
	return c != nil && c.lease == lease || isAwaited
}

// EvictAll frees every lock on some files whose lease has ended.
func (t *Table) EvictAll(on func(locks.File) bool) {
	t.revoking.Lock()
	defer t.revoking.Unlock()
	hasEnded := t.endedLeases()
	if n := t.locks.Release(func(f locks.File, l locks.Lock) bool { return hasEnded(l) && on(f) }); n > 0 {
		t.log.Warn("freed locks whose holders have been silent for their lease, "+
			"as their files are deleted or out of reach, or their room is needed", "locks", n)
	}
}

// endedLeases returns a test of whether a lock's lease has ended by now. It takes no mutex.
func (t *Table) endedLeases() func(locks.Lock) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	running := maps.Clone(t.awaited)
	for _, c := range t.confirmed {
		running[c.lease] = c.renewed + t.lease
	}
	return func(l locks.Lock) bool {
		_, runs := running[l.Lease]
		return l.IsLeased() && !runs
	}
}

// Sweep frees the locks whose lease has ended, if their files are deleted or their
// exports abandoned. Nobody may ever ask for their ranges.
func (t *Table) Sweep(ctx context.Context, isDeleted func(locks.File) bool) {
	hasEnded, gone := t.endedLeases(), map[locks.File]bool{}
	for _, held := range t.locks.List() {
		if _, checked := gone[held.File]; !checked && hasEnded(held.Lock) && ctx.Err() == nil {
			gone[held.File] = t.locks.IsAbandoned(held.File) || isDeleted(held.File)
		}
	}
	if len(gone) > 0 {
		t.EvictAll(func(f locks.File) bool { return gone[f] })
	}
}

// displace forgets a client whose name another run has taken. That may be a namesake,
// or anyone, so the client's locks last as long as its lease would have. If it is
// alive, it reclaims them. The caller holds mu.
func (t *Table) displace(c *Client) {
	t.forget(c)
	if t.locks.Knows(c.wholeFile("").Owner) {
		t.awaited[c.lease] = c.renewed + t.lease
	}
}

// Revoke frees the leased locks of a host, and returns how many there were. If
// the host is alive, it finds that out at its next call.
func (t *Table) Revoke(host string) int {
	t.revoking.Lock()
	defer t.revoking.Unlock()
	t.mu.Lock()
	for _, c := range t.confirmed {
		if c.host == host {
			t.forget(c)
		}
	}
	t.mu.Unlock()
	t.awaitForgottenCalls()
	return t.locks.Release(func(_ locks.File, l locks.Lock) bool { return l.IsLeased() && l.Client == host })
}

// awaitForgottenCalls lets the last calls of forgotten clients end, since one may be
// about to write under a lock. The caller holds revoking. One of those calls may be
// waiting for that mutex, so this wait must have a deadline.
func (t *Table) awaitForgottenCalls() {
	deadline := time.Now().Add(maxForgottenWait)
	for time.Now().Before(deadline) {
		t.mu.Lock()
		running := t.forgottenCalls
		t.mu.Unlock()
		if running == 0 {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

// releaseEarlierRuns frees what a client held before it restarted, if it is at the
// same address. Other locks under its name give way when their lease has ended.
func (t *Table) releaseEarlierRuns(c *Client, from netip.Addr) {
	t.awaitForgottenCalls()
	n := t.locks.ReleaseEarlierRuns(c.lease, from)
	if n > 0 {
		t.log.Info("freed the locks of a client that has restarted", "client", c.host, "locks", n)
	}
}
