//go:build linux

// Package ledger counts a volume's space against its limit. It makes no system call.
//
// A Ledger's lock is held only inside its methods, and no other is taken under it.
package ledger

import (
	"errors"
	"math"
	"sync"
	"sync/atomic"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

var (
	// ErrOverLimit says that the volume has no room. Callers see ENOSPC.
	ErrOverLimit = errors.New("the volume is full")
	// ErrUncounted says that only a walk can tell whether it has.
	ErrUncounted = errors.New("the volume has not been counted")
)

// Usage is what a volume holds.
type Usage struct {
	Limit, Bytes, Files int64
	// Counted says that a walk or the stored index gave the figures.
	Counted bool
}

// Totals are what the stored index says of a volume's use.
type Totals struct{ Bytes, Files int64 }

// An Account is what one file counts for. Its ledger's lock guards it.
type Account struct{ bytes int64 }

// closedAccount marks a file that is gone, so that a late change does not count it again.
const closedAccount = -1

// A Ledger counts a volume's space against its limit. Until a walk has opened
// an account for every file, it goes by an estimate, if it has one.
type Ledger struct {
	counted atomic.Bool // written under mu

	mu       sync.Mutex
	limit    int64 // 0 for none
	sum      int64 // of all accounts
	reserved int64 // by changes in progress
	// estimate is what was stored, with our own changes since.
	estimate inode.Option[Totals]
}

// SetLimit changes the limit; 0 removes it.
func (l *Ledger) SetLimit(bytes int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.limit = bytes
}

// SetEstimate gives the figures to go by until the next count.
func (l *Ledger) SetEstimate(t Totals) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.estimate = inode.Some(t)
	l.counted.Store(false)
}

// SetCounted says that every file has an account.
func (l *Ledger) SetCounted() { l.dropEstimate(true) }

// SetUncounted says that nothing is known of the volume's use.
func (l *Ledger) SetUncounted() { l.dropEstimate(false) }

func (l *Ledger) dropEstimate(counted bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.estimate = inode.Option[Totals]{}
	l.counted.Store(counted)
}

// IsCounted reports whether every file has an account.
func (l *Ledger) IsCounted() bool { return l.counted.Load() }

// Usage returns the use of a volume that has that many files in its index.
func (l *Ledger) Usage(indexed int64) Usage {
	l.mu.Lock()
	defer l.mu.Unlock()
	return Usage{l.limit, l.usedLocked(), max(indexed, l.estimate.Value.Files), l.knownLocked()}
}

func (l *Ledger) knownLocked() bool { return l.estimate.Set || l.IsCounted() }

func (l *Ledger) usedLocked() int64 {
	if l.estimate.Set {
		return max(l.sum, l.estimate.Value.Bytes)
	}
	return l.sum
}

// Room returns what can be reserved. It is negative over the limit, and while nothing is known.
func (l *Ledger) Room() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.roomLocked()
}

func (l *Ledger) roomLocked() int64 {
	switch {
	case l.limit == 0:
		return math.MaxInt64
	case !l.knownLocked():
		return -1
	}
	return l.limit - l.usedLocked() - l.reserved
}

// Reserve sets room aside. An estimate can grant that, but only a count can refuse it.
func (l *Ledger) Reserve(bytes int64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case bytes <= l.roomLocked():
		l.reserved += bytes
		return nil
	case l.IsCounted():
		return ErrOverLimit
	}
	return ErrUncounted
}

// Cancel ends a reservation that came to nothing.
func (l *Ledger) Cancel(reserved int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reserved -= reserved
}

// Settle ends a reservation, and charges a file for what our change has made it.
func (l *Ledger) Settle(a *Account, bytes, reserved int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reserved -= reserved
	l.estimate.Value.Bytes += l.setLocked(a, bytes)
}

// Correct charges a file for what it was found to be, which the estimate
// includes already. If outdated is not nil and holds, an earlier charge stands.
func (l *Ledger) Correct(a *Account, bytes int64, outdated func() bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if a.bytes == 0 || outdated == nil || !outdated() {
		l.setLocked(a, bytes)
	}
}

// Close ends the account of a file that is gone.
func (l *Ledger) Close(a *Account) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.estimate.Value.Bytes += l.setLocked(a, 0)
	a.bytes = closedAccount
}

func (l *Ledger) setLocked(a *Account, bytes int64) (growth int64) {
	if a.bytes == closedAccount {
		return 0
	}
	growth = bytes - a.bytes
	a.bytes = bytes
	l.sum += growth
	return growth
}
