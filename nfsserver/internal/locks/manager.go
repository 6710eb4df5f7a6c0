//go:build linux

package locks

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"
)

const (
	// maxWaiters leaves most of the server's detached calls to file service.
	maxWaiters = 256
	// catchUpPeriod is how often a journal that lacks an unlock is tried again.
	catchUpPeriod = time.Second
)

var (
	// ErrConflict reports that another owner holds the range.
	ErrConflict = errors.New("the range is locked")
	// ErrCancelled reports that the owner gave up while its request was open.
	ErrCancelled = errors.New("the request was cancelled")
)

// A Manager grants locks and keeps them across restarts.
type Manager struct {
	log *slog.Logger

	mu       sync.Mutex
	table    table
	journal  journal
	requests []*Request // oldest first
	waiters  int
	closed   bool
}

// Open returns the manager whose journal is at path.
func Open(path string, log *slog.Logger) (m *Manager, err error) {
	m = &Manager{log: log, journal: journal{path: path}}
	m.table, err = m.journal.load()
	return m, err
}

// Close makes the journal durable.
func (m *Manager) Close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer m.journal.close()
	if m.closed = true; !m.journal.unsynced && !m.journal.behind {
		return nil
	}
	return m.journal.rewrite(&m.table)
}

// fallBehind notes that locks were freed which the journal still has.
func (m *Manager) fallBehind(cause error) {
	if !m.journal.behind {
		m.log.Error("cannot record that a lock was freed; until the disk recovers, a crash would bring it back", "error", cause)
		m.journal.behind = true
		time.AfterFunc(catchUpPeriod, m.catchUp)
	}
}

func (m *Manager) catchUp() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.closed && m.journal.behind && m.journal.rewrite(&m.table) != nil {
		time.AfterFunc(catchUpPeriod, m.catchUp)
	}
}

// A Request is an open call for a lock. Nothing is granted to a call that has
// been answered, so there is no queue to keep and no callback to send.
type Request struct {
	manager *Manager
	file    File
	lock    Lock
	durable bool
	waiting bool
	outcome error         // ErrConflict until it is settled
	settled chan struct{} // closed then
}

// Begin opens a request, which from now on can be cancelled. If durable is set,
// the lock is on disk before it is granted. The caller must end the request.
func (m *Manager) Begin(f File, l Lock, durable bool) *Request {
	l.Asked = time.Now().UnixMilli()
	r := &Request{manager: m, file: f, lock: l, durable: durable, outcome: ErrConflict, settled: make(chan struct{})}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.requests = append(m.requests, r)
	return r
}

// Try takes the lock if it is free.
func (r *Request) Try() error {
	r.manager.mu.Lock()
	defer r.manager.mu.Unlock()
	if r.attempt() {
		r.manager.wake(r.file) // it may have made an exclusive lock a shared one
	}
	return r.outcome
}

// Wait takes the lock as soon as it is free, unless ctx ends first.
func (r *Request) Wait(ctx context.Context) error {
	m := r.manager
	m.mu.Lock()
	if r.waiting = m.waiters < maxWaiters; r.waiting {
		m.waiters++
		m.wake(r.file)
		m.mu.Unlock()
		select {
		case <-r.settled:
		case <-ctx.Done():
		}
		m.mu.Lock()
		r.waiting = false
		m.waiters--
	}
	defer m.mu.Unlock()
	return r.outcome
}

// End closes the request.
func (r *Request) End() {
	m := r.manager
	m.mu.Lock()
	defer m.mu.Unlock()
	m.requests = slices.DeleteFunc(m.requests, func(other *Request) bool { return other == r })
}

// attempt reports whether it has just granted the lock.
func (r *Request) attempt() bool {
	m := r.manager
	if _, blocked := m.table.conflict(r.file, r.lock); blocked || r.outcome != ErrConflict {
		return false
	}
	c := change{r.file, r.lock, true}
	// A repeated call only brings the lock's time up to date, and is never refused.
	repeated := m.table.holdsAll(r.file, r.lock)
	if !repeated && !m.table.fits(r.file, 2) {
		r.settle(ErrFull)
	} else if err := m.journal.add(&m.table, c, r.durable); err != nil && !repeated {
		m.log.Error("cannot record a lock, so it is refused", "error", err)
		r.settle(fmt.Errorf("record the lock: %w", err))
	} else {
		m.table.apply(c)
		r.settle(nil)
	}
	return r.outcome == nil
}

func (r *Request) settle(outcome error) {
	if r.outcome == ErrConflict {
		r.outcome = outcome
		close(r.settled)
	}
}

// wake grants what it can to those who wait for a file, oldest first.
func (m *Manager) wake(f File) {
	for granted := true; granted; {
		granted = slices.ContainsFunc(m.requests, func(r *Request) bool { return r.waiting && r.file == f && r.attempt() })
	}
}

func (m *Manager) cancel(match func(File, Lock) bool) {
	for _, r := range m.requests {
		if match(r.file, r.lock) {
			r.settle(ErrCancelled)
		}
	}
}

// Test returns a lock that stands in l's way, if there is one.
func (m *Manager) Test(f File, l Lock) (Lock, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.table.conflict(f, l)
}

// HoldsPart reports whether l's owner has any lock within its range.
func (m *Manager) HoldsPart(f File, l Lock) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.table.holdsPart(f, l)
}

// Cancel ends the open requests for l. It reports false if it came too late.
func (m *Manager) Cancel(f File, l Lock) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.cancel(func(file File, asked Lock) bool {
		asked.Asked = l.Asked
		return file == f && asked == l
	})
	return !m.table.holdsAll(f, l)
}

// Unlock frees l's range, and ends its owner's open requests within it.
func (m *Manager) Unlock(f File, l Lock, durable bool) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.cancel(func(file File, asked Lock) bool { return file == f && asked.Owner == l.Owner && asked.overlaps(l) })
	if !m.table.holdsPart(f, l) {
		return nil
	} else if !m.table.fits(f, 1) && m.table.splits(f, l) {
		return ErrFull
	}
	c := change{f, l, false}
	// A client does not ask twice, so the lock goes even if the disk is full.
	if err := m.journal.add(&m.table, c, durable); err != nil {
		m.fallBehind(err)
	}
	m.table.apply(c)
	m.wake(f)
	return nil
}

// Release frees the locks that match, and returns how many there were. After
// Close they are the next process's, and it frees none.
func (m *Manager) Release(match func(File, Lock) bool) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return 0
	}
	m.cancel(match)
	n := m.table.drop(match)
	if n == 0 {
		return 0
	}
	if err := m.journal.rewrite(&m.table); err != nil {
		m.fallBehind(err)
	}
	for _, r := range m.requests {
		m.wake(r.file)
	}
	return n
}

// Held is a lock on a file.
type Held struct {
	File File
	Lock
}

// List returns every lock, in no order.
func (m *Manager) List() []Held {
	m.mu.Lock()
	defer m.mu.Unlock()
	held := make([]Held, 0, m.table.count)
	for f, l := range m.table.all() {
		held = append(held, Held{f, l})
	}
	return held
}

// Counts returns the number of locks held, and of callers waiting.
func (m *Manager) Counts() (held, waiting int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.table.count, m.waiters
}
