//go:build linux

// Package wait bounds the waits of every layer, so that each ends when nobody wants
// its result, and none is at another call's expense.
//
// A Task holds up any number of calls for Brief. After that a call needs a seat,
// which is one of the process's few places for long waits. Without one it gets
// EAGAIN. The package has no lock.
package wait

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"
)

const (
	// Brief is how long a task can hold up any number of calls. Most tasks end sooner.
	Brief = 100 * time.Millisecond
	// Max is how long a call with a seat waits before it gets EAGAIN.
	Max = 10 * time.Second
	// A seat is the right to wait longer than Brief. A call that waits ties up a
	// place on its connection, and its payload's memory. So seats are few, to keep
	// both well below the RPC layer's limits and leave some for calls to other volumes.
	MaxSeats     = 48
	bytesPerSeat = 128 << 10
	// PollInterval is how often a waiting call looks whether a task has got far enough.
	PollInterval = 20 * time.Millisecond
)

// A Waiter is a caller that holds up other callers while it waits, as a call on a connection does.
type Waiter interface {
	// Detach says that the call is about to wait, so that those behind it need
	// not. It reports false if they have to.
	Detach() bool
	// Context ends when nobody wants the answer any more.
	Context() context.Context
}

// A Task is long work that calls may wait for: a walk, or reading a directory.
type Task struct {
	Done chan struct{}
	Err  error // set before Done is closed
	// overdue is closed Brief after its first use.
	overdue func() <-chan struct{}
}

// NewTask returns a task that has not ended.
func NewTask() Task {
	return Task{Done: make(chan struct{}), overdue: sync.OnceValue(func() <-chan struct{} {
		overdue := make(chan struct{})
		time.AfterFunc(Brief, func() { close(overdue) })
		return overdue
	})}
}

// End lets go of those who wait for the task.
func (t *Task) End(err error) {
	t.Err = err
	close(t.Done)
}

// Ended reports whether the task is over.
func (t *Task) Ended() bool { return isClosed(t.Done) }

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// Patience says how one call may wait. The zero value holds up nobody, and needs no seat.
type Patience struct {
	Waiter    Waiter
	Seats     *semaphore.Weighted // of MaxSeats, for all of the process
	Payload   int                 // bytes of memory that the call ties up while it waits
	Impatient bool                // it gets no seat
}

// WillWait says that the call is about to wait. It reports whether that holds up nobody.
func (p Patience) WillWait() bool { return p.Waiter == nil || p.Waiter.Detach() }

// Briefly waits for a task unless it is overdue, and reports whether it has ended.
func (p Patience) Briefly(t *Task) bool {
	if !t.Ended() && !isClosed(t.overdue()) {
		p.WillWait()
		select {
		case <-t.Done:
		case <-t.overdue():
		}
	}
	return t.Ended()
}

// For returns a task's error once it has ended, or nil as soon as farEnough
// holds. It returns EAGAIN rather than wait at others' expense. FarEnough may be nil.
func (p Patience) For(t *Task, farEnough func() bool) error {
	if p.Briefly(t) {
		return t.Err
	}
	if !p.TakeSeat() {
		return unix.EAGAIN
	}
	defer p.LeaveSeat()
	var abandoned <-chan struct{}
	if p.Waiter != nil {
		abandoned = p.Waiter.Context().Done()
	}
	var poll <-chan time.Time
	if farEnough != nil {
		poll = time.Tick(PollInterval)
	}
	deadline := time.After(Max)
	for {
		select {
		case <-t.Done:
			return t.Err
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

// TakeSeat reports whether the call may take long. If so, it must leave its seat.
func (p Patience) TakeSeat() bool {
	return !p.Impatient && p.WillWait() && (p.Waiter == nil || p.Seats.TryAcquire(p.need()))
}

// LeaveSeat follows a TakeSeat that succeeded.
func (p Patience) LeaveSeat() {
	if p.Waiter != nil {
		p.Seats.Release(p.need())
	}
}

func (p Patience) need() int64 { return 1 + int64(p.Payload/bytesPerSeat) }
