//go:build linux

package volume

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/wait"
)

const (
	// maxBackgroundWalks run at once in a process. Walks that calls wait for are not counted.
	maxBackgroundWalks = 2
	// walkPause is the pause before such a walk, as a multiple of the time that the last one took.
	walkPause = 4
	// recountPause is the same for a recount, within these bounds.
	recountPause                     = 50
	minRecountPause, maxRecountPause = time.Second, time.Minute
	// refreshPause is the same for a count that only metrics or the status page want. It has no upper bound.
	refreshPause    = 100
	minRefreshPause = 5 * time.Second
)

// A walkDepth says how closely a walk looks at the files that the index knows.
type walkDepth uint8

const (
	// namesOnly only reads directories, which is many times faster.
	namesOnly walkDepth = iota
	// withSizes looks at every file, to count it again.
	withSizes
)

// A walk is one pass over a volume. Its error is EAGAIN if it was overtaken.
type walk struct {
	wait.Task
	// hurry makes it start as soon as no other walk of its volume runs.
	hurry   context.CancelFunc
	hurried context.Context

	// Guarded by walker.mu.
	depth     walkDepth
	overtaken bool
}

// A walker decides when a volume is walked. It runs one walk at a time.
type walker struct {
	// run makes a walk, and reports whether it could read everything.
	run func(context.Context, walkDepth) (whole bool, err error)
	// accept is told of a walk whose result stands. It runs under mu.
	accept func(whole bool)
	clock  *clock
	turns  chan struct{}
	ctx    context.Context
	cancel context.CancelFunc

	mu            sync.Mutex
	current, next *walk
	lastEnded     time.Time
	lastTook      time.Duration
	recountAfter  time.Time
}

func (w *walker) init(
	run func(context.Context, walkDepth) (bool, error), accept func(bool), c *clock, turns chan struct{},
) {
	w.run, w.accept, w.clock, w.turns = run, accept, c, turns
	w.ctx, w.cancel = context.WithCancel(context.Background())
}

// request returns a walk that starts after this moment.
func (w *walker) request(depth walkDepth) *walk {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.requestLocked(depth)
}

func (w *walker) requestLocked(depth walkDepth) *walk {
	if w.next == nil {
		w.next = &walk{Task: wait.NewTask()}
		w.next.hurried, w.next.hurry = context.WithCancel(w.ctx)
		go w.perform(w.next, w.current)
	}
	w.next.depth = max(w.next.depth, depth)
	return w.next
}

// join returns a walk that will complete the index: the one in progress, if it can.
func (w *walker) join() *walk {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.current != nil && !w.current.overtaken {
		return w.current
	}
	return w.requestLocked(namesOnly) // a file that the index lacks is looked at in any case
}

// recount returns a walk that counts every file, or nil if there has been one lately.
func (w *walker) recount() *walk {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.current != nil && w.current.depth == withSizes:
		return w.current
	case w.clock.now().Before(w.recountAfter):
		return nil
	}
	return w.requestLocked(withSizes)
}

// refresh asks for a walk that counts every file, unless one is under way or has ended lately.
func (w *walker) refresh() {
	w.mu.Lock()
	defer w.mu.Unlock()
	pause := max(refreshPause*w.lastTook, minRefreshPause)
	endedLately := !w.lastEnded.IsZero() && w.clock.since(w.lastEnded) < pause
	if !endedLately && w.current == nil && w.next == nil && w.ctx.Err() == nil {
		w.requestLocked(withSizes)
	}
}

// invalidate says that walks so far may have missed something, and asks for
// another. Undo takes back what accept did, and runs under the same lock.
func (w *walker) invalidate(undo func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	undo()
	if w.current != nil {
		w.current.overtaken = true
	}
	w.requestLocked(namesOnly).hurry()
}

// stop cuts all walks short, and waits for their end.
func (w *walker) stop() {
	w.cancel()
	for {
		w.mu.Lock()
		last := w.next
		if last == nil {
			last = w.current
		}
		w.mu.Unlock()
		if last == nil {
			return
		}
		<-last.Done
	}
}

func (w *walker) perform(this, previous *walk) {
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

	began := w.clock.now()
	whole, err := w.run(w.ctx, depth)

	w.mu.Lock()
	defer w.mu.Unlock()
	w.current, w.lastEnded, w.lastTook = nil, w.clock.now(), w.clock.since(began)
	if depth == withSizes {
		w.recountAfter = w.lastEnded.Add(min(max(recountPause*w.lastTook, minRecountPause), maxRecountPause))
	}
	if this.overtaken || w.ctx.Err() != nil {
		err = unix.EAGAIN
	} else if err == nil {
		w.accept(whole)
	}
	this.hurry() // only to release the context
	this.End(err)
}

// takeTurn waits until a walk may start, and reports whether it has taken a token for that.
func (w *walker) takeTurn(this *walk) bool {
	w.mu.Lock()
	pause := walkPause*w.lastTook - w.clock.since(w.lastEnded)
	w.mu.Unlock()
	select {
	case <-time.After(pause):
	case <-this.hurried.Done():
		return false
	}
	select {
	case w.turns <- struct{}{}:
		return true
	case <-this.hurried.Done():
		return false
	}
}
