//go:build linux

package volume

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/wait"
)

// Hold runs do while no change is in progress. Changes that arrive meanwhile
// wait, and all other calls go on. Do must be quick, since a change that has
// waited ten seconds gets EAGAIN. If ctx ends before do can run, Hold returns its error.
func (v *Volume) Hold(ctx context.Context, do func()) error { return v.gate.hold(ctx, do) }

// A gate counts the changes in progress, and can hold new ones back.
type gate struct {
	mu      sync.Mutex
	running int
	// Both are nil unless the gate is shut. Drained is closed once running is 0.
	drained, reopened chan struct{}
}

// enter begins a change. It calls WillWait first if the gate is shut.
func (g *gate) enter(willWait func() bool) error {
	reopened := g.tryEnter()
	if reopened == nil {
		return nil
	}
	willWait()
	deadline := time.After(wait.Max)
	for reopened != nil {
		select {
		case <-reopened:
			reopened = g.tryEnter()
		case <-deadline:
			return unix.EAGAIN
		}
	}
	return nil
}

// tryEnter returns nil, or else what to wait for.
func (g *gate) tryEnter() <-chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.reopened == nil {
		g.running++
	}
	return g.reopened
}

func (g *gate) leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.running--
	if g.running == 0 && g.drained != nil {
		close(g.drained)
	}
}

func (g *gate) hold(ctx context.Context, do func()) error {
	for {
		next, ours := g.tryShut()
		if ours {
			defer g.reopen()
		}
		select {
		case <-next:
		case <-ctx.Done():
			return ctx.Err()
		}
		if ours {
			do()
			return nil
		}
	}
}

// tryShut returns what to wait for: the end of the changes in progress, or
// else that of another holder's turn.
func (g *gate) tryShut() (next <-chan struct{}, ours bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.reopened != nil {
		return g.reopened, false
	}
	g.drained, g.reopened = make(chan struct{}), make(chan struct{})
	if g.running == 0 {
		close(g.drained)
	}
	return g.drained, true
}

func (g *gate) reopen() {
	g.mu.Lock()
	defer g.mu.Unlock()
	close(g.reopened)
	g.drained, g.reopened = nil, nil
}
