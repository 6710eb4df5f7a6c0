//go:build linux

// Package walker decides when a volume is walked, so that walks leave the disk to the calls.
//
// A walk holds none of its locks. The functions that accept a walk or undo that
// run under a Walker's lock, and may take only locks under which no other is taken.
package walker

import (
	"cmp"
	"context"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/clock"
	"github.com/nestfs/nestfs/nfsserver/internal/wait"
)

const (
	// MaxBackground walks run at once in a process. Walks that calls wait for are not counted.
	MaxBackground = 2
	// walkPause is the pause before a background walk, as a multiple of the time that the last one took.
	walkPause = 4
	// recountPause is the same for a recount, within these bounds.
	recountPause                     = 50
	minRecountPause, maxRecountPause = time.Second, time.Minute
	// refreshPause is the same for a count that only metrics or the status page want. It has no upper bound.
	refreshPause    = 100
	minRefreshPause = 5 * time.Second
)

// A Depth says how closely a walk looks at the files that the index knows.
type Depth uint8

const (
	// NamesOnly only reads directories, which is many times faster.
	NamesOnly Depth = iota
	// WithSizes looks at every file, to count it again.
	WithSizes
)

// A Walk is one pass over a volume. Its error is EAGAIN if it was overtaken.
type Walk struct {
	wait.Task
	// Hurry makes it start as soon as no other walk of its volume runs.
	Hurry   context.CancelFunc
	hurried context.Context

	// Guarded by Walker.mu.
	depth     Depth
	overtaken bool
}

// A Walker decides when a volume is walked. It runs one walk at a time.
type Walker struct {
	run    func(context.Context, Depth) (whole bool, err error)
	accept func(whole bool)
	clock  *clock.Clock
	turns  chan struct{}
	ctx    context.Context
	cancel context.CancelFunc

	mu            sync.Mutex
	current, next *Walk
	lastEnded     time.Time
	lastTook      time.Duration
	recountAfter  time.Time
}

// New returns a walker whose walks are made by run, which reports whether it could read
// everything. Accept is told, under the walker's lock, of a walk whose result stands.
// All walkers share turns, which has room for MaxBackground.
func New(
	run func(context.Context, Depth) (whole bool, err error), accept func(whole bool),
	c *clock.Clock, turns chan struct{},
) *Walker {
	ctx, cancel := context.WithCancel(context.Background())
	return &Walker{run: run, accept: accept, clock: c, turns: turns, ctx: ctx, cancel: cancel}
}

// Request returns a walk that starts after this moment.
func (w *Walker) Request(depth Depth) *Walk {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.requestLocked(depth)
}

func (w *Walker) requestLocked(depth Depth) *Walk {
	if w.next == nil {
		w.next = &Walk{Task: wait.NewTask()}
		w.next.hurried, w.next.Hurry = context.WithCancel(w.ctx)
		go w.perform(w.next, w.current)
	}
	w.next.depth = max(w.next.depth, depth)
	return w.next
}

// Join returns a walk that will complete the index: the one in progress, if it can.
func (w *Walker) Join() *Walk {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.current != nil && !w.current.overtaken {
		return w.current
	}
	return w.requestLocked(NamesOnly) // a file that the index lacks is looked at in any case
}

// Recount returns a walk that counts every file, or nil if there has been one lately.
func (w *Walker) Recount() *Walk {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.current != nil && w.current.depth == WithSizes:
		return w.current
	case w.clock.Now().Before(w.recountAfter):
		return nil
	}
	return w.requestLocked(WithSizes)
}

// Refresh asks for a walk that counts every file, unless one is under way or has ended lately.
func (w *Walker) Refresh() {
	w.mu.Lock()
	defer w.mu.Unlock()
	pause := max(refreshPause*w.lastTook, minRefreshPause)
	endedLately := !w.lastEnded.IsZero() && w.clock.Since(w.lastEnded) < pause
	if !endedLately && w.current == nil && w.next == nil && w.ctx.Err() == nil {
		w.requestLocked(WithSizes)
	}
}

// Invalidate says that walks so far may have missed something, and asks for
// another. Undo takes back what accept did, and runs under the same lock.
func (w *Walker) Invalidate(undo func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	undo()
	if w.current != nil {
		w.current.overtaken = true
	}
	w.requestLocked(NamesOnly).Hurry()
}

// Stop cuts all walks short, and waits for their end.
func (w *Walker) Stop() {
	w.cancel()
	for {
		w.mu.Lock()
		last := cmp.Or(w.next, w.current)
		w.mu.Unlock()
		if last == nil {
			return
		}
		<-last.Done
	}
}

func (w *Walker) perform(this, previous *Walk) {
	if previous != nil {
		<-previous.Done
	}
	if w.takeTurn(this) {
		defer func() { <-w.turns }()
	}
	w.mu.Lock()
	w.current, w.next = this, nil
	depth := this.depth
	w.mu.Unlock()

	began := w.clock.Now()
	whole, err := w.run(w.ctx, depth)

	w.mu.Lock()
	defer w.mu.Unlock()
	w.current, w.lastEnded, w.lastTook = nil, w.clock.Now(), w.clock.Since(began)
	if depth == WithSizes {
		w.recountAfter = w.lastEnded.Add(min(max(recountPause*w.lastTook, minRecountPause), maxRecountPause))
	}
	if this.overtaken || w.ctx.Err() != nil {
		err = unix.EAGAIN
	} else if err == nil {
		w.accept(whole)
	}
	this.Hurry() // only to release the context
	this.End(err)
}

// takeTurn waits until a walk may start, and reports whether it has taken a token for that.
func (w *Walker) takeTurn(this *Walk) bool {
	w.mu.Lock()
	pause := walkPause*w.lastTook - w.clock.Since(w.lastEnded)
	w.mu.Unlock()
	if wait.Sleep(this.hurried, pause) != nil {
		return false
	}
	select {
	case w.turns <- struct{}{}:
		return true
	case <-this.hurried.Done():
		return false
	}
}
