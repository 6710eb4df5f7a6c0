//go:build linux

package volume

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// briefWait is how long a task can hold up any number of calls. Most tasks end sooner.
	briefWait = 100 * time.Millisecond
	// maxWait is how long a call with a seat waits before it gets EAGAIN.
	maxWait = 10 * time.Second
	// A seat is the right to wait longer than briefWait. A call that waits ties up a
	// place on its connection, and its payload's memory. So seats are few, to keep
	// both well below the RPC layer's limits and leave some for calls to other volumes.
	maxSeats     = 48
	bytesPerSeat = 128 << 10
	// pollInterval is how often a waiting call looks whether a task has got far enough.
	pollInterval = 20 * time.Millisecond
)

// A Waiter is a caller that holds up other callers while it waits, as a call on a connection does.
type Waiter interface {
	// Detach says that the call is about to wait, so that those behind it need
	// not. It reports false if they have to.
	Detach() bool
	// Context ends when nobody wants the answer any more.
	Context() context.Context
}

// A task is long work that calls may wait for: a walk, or reading a directory.
type task struct {
	done chan struct{}
	err  error // set before done is closed
	// overdue is closed briefWait after its first use.
	overdue func() <-chan struct{}
}

func newTask() task {
	return task{done: make(chan struct{}), overdue: sync.OnceValue(func() <-chan struct{} {
		overdue := make(chan struct{})
		time.AfterFunc(briefWait, func() { close(overdue) })
		return overdue
	})}
}

func (t *task) end(err error) {
	t.err = err
	close(t.done)
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// willWait says that the call is about to wait. It reports whether that holds up nobody.
func (c Call) willWait() bool { return c.waiter == nil || c.waiter.Detach() }

// waitBriefly waits for a task unless it is overdue, and reports whether it has ended.
func (c Call) waitBriefly(t *task) bool {
	if !isClosed(t.done) && !isClosed(t.overdue()) {
		c.willWait()
		select {
		case <-t.done:
		case <-t.overdue():
		}
	}
	return isClosed(t.done)
}

// wait returns a task's error once it has ended, or nil as soon as farEnough
// holds. It returns EAGAIN rather than wait at others' expense. FarEnough may be nil.
func (c Call) wait(t *task, farEnough func() bool) error {
	if c.waitBriefly(t) {
		return t.err
	}
	if !c.takeSeat() {
		return unix.EAGAIN
	}
	defer c.leaveSeat()
	var abandoned <-chan struct{}
	if c.waiter != nil {
		abandoned = c.waiter.Context().Done()
	}
	var poll <-chan time.Time
	if farEnough != nil {
		poll = time.Tick(pollInterval)
	}
	deadline := time.After(maxWait)
	for {
		select {
		case <-t.done:
			return t.err
		case <-poll:
			if farEnough() {
				return nil
			}
		case <-abandoned:
			return unix.EAGAIN
		case <-deadline:
			return unix.EAGAIN
		}
	}
}

// takeSeat reports whether the call may take long. If so, it must leave its seat.
func (c Call) takeSeat() bool {
	return !c.impatient && c.willWait() && c.volume.pool.seats.TryAcquire(c.seats())
}

func (c Call) leaveSeat() { c.volume.pool.seats.Release(c.seats()) }

func (c Call) seats() int64 {
	if c.waiter == nil {
		return 0
	}
	return 1 + int64(c.payload/bytesPerSeat)
}
