//go:build linux

package volume

import (
	"errors"
	"math"
	"sync"
	"sync/atomic"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

var (
	// errOverLimit says that the volume has no room. Callers see ENOSPC.
	errOverLimit = errors.New("the volume is full")
	// errUncounted says that only a walk can tell whether it has.
	errUncounted = errors.New("the volume has not been counted")
)

// Usage is what a volume holds.
type Usage struct {
	Limit, Bytes, Files int64
	// Counted says that a walk or the stored index gave the figures.
	Counted bool
}

// totals are what the stored index says of a volume's use.
type totals struct{ bytes, files int64 }

// An account is what one file counts for. Its ledger's lock guards it.
type account struct{ bytes int64 }

// closedAccount marks a file that is gone, so that a late change does not count it again.
const closedAccount = -1

// A ledger counts a volume's space against its limit. Until a walk has opened
// an account for every file, it goes by an estimate, if it has one.
type ledger struct {
	counted atomic.Bool // written under mu

	mu       sync.Mutex
	limit    int64 // 0 for none
	sum      int64 // of all accounts
	reserved int64 // by changes in progress
	// estimate is what was stored, with our own changes since.
	estimate inode.Option[totals]
}

func (l *ledger) setLimit(bytes int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.limit = bytes
}

// setEstimate gives the figures to go by until the next count.
func (l *ledger) setEstimate(t totals) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.estimate = inode.Some(t)
	l.counted.Store(false)
}

// setCounted says that every file has an account.
func (l *ledger) setCounted() { l.dropEstimate(true) }

// setUncounted says that nothing is known of the volume's use.
func (l *ledger) setUncounted() { l.dropEstimate(false) }

func (l *ledger) dropEstimate(counted bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.estimate = inode.Option[totals]{}
	l.counted.Store(counted)
}

func (l *ledger) isCounted() bool { return l.counted.Load() }

// usage returns the use of a volume that has that many files in its index.
func (l *ledger) usage(indexed int64) Usage {
	l.mu.Lock()
	defer l.mu.Unlock()
	return Usage{l.limit, l.usedLocked(), max(indexed, l.estimate.Value.files), l.knownLocked()}
}

func (l *ledger) knownLocked() bool { return l.estimate.Set || l.isCounted() }

func (l *ledger) usedLocked() int64 {
	if l.estimate.Set {
		return max(l.sum, l.estimate.Value.bytes)
	}
	return l.sum
}

// room returns what can be reserved. It is negative over the limit, and while nothing is known.
func (l *ledger) room() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.roomLocked()
}

func (l *ledger) roomLocked() int64 {
	switch {
	case l.limit == 0:
		return math.MaxInt64
	case !l.knownLocked():
		return -1
	}
	return l.limit - l.usedLocked() - l.reserved
}

// reserve sets room aside. An estimate can grant that, but only a count can refuse it.
func (l *ledger) reserve(bytes int64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case bytes <= l.roomLocked():
		l.reserved += bytes
		return nil
	case l.isCounted():
		return errOverLimit
	}
	return errUncounted
}

// cancel ends a reservation that came to nothing.
func (l *ledger) cancel(reserved int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reserved -= reserved
}

// settle ends a reservation, and charges a file for what our change has made it.
func (l *ledger) settle(a *account, bytes, reserved int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reserved -= reserved
	l.estimate.Value.bytes += l.setLocked(a, bytes)
}

// correct charges a file for what it was found to be, which the estimate
// includes already. If outdated is not nil and holds, an earlier charge stands.
func (l *ledger) correct(a *account, bytes int64, outdated func() bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if a.bytes == 0 || outdated == nil || !outdated() {
		l.setLocked(a, bytes)
	}
}

// close ends the account of a file that is gone.
func (l *ledger) close(a *account) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.estimate.Value.bytes += l.setLocked(a, 0)
	a.bytes = closedAccount
}

func (l *ledger) setLocked(a *account, bytes int64) (growth int64) {
	if a.bytes == closedAccount {
		return 0
	}
	growth = bytes - a.bytes
	a.bytes = bytes
	l.sum += growth
	return growth
}
