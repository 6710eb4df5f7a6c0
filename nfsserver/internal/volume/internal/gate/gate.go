//go:build linux

// Package gate finds a moment between a volume's changes, for a copy to begin at.
//
// A Gate's mutex is held only inside its methods, and no other is taken under it.
package gate

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/wait"
)

// A Gate counts the changes in progress, and can hold new ones back.
type Gate struct {
	mu      sync.Mutex
	running int
	// Both are nil unless the gate is shut. Drained is closed once running is 0.
	drained, reopened chan struct{}
}

// Enter begins a change. If the gate stays shut for wait.Max, it returns EAGAIN.
func (g *Gate) Enter(p wait.Patience) error {
	reopened := g.tryEnter()
	if reopened == nil {
		return nil
	}
	p.WillWait()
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
func (g *Gate) tryEnter() <-chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.reopened == nil {
		g.running++
	}
	return g.reopened
}

// Leave ends a change. Its sync comes later, so that Hold does not wait for that.
func (g *Gate) Leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.running--
	if g.running == 0 && g.drained != nil {
		close(g.drained)
	}
}

// Hold runs do, which must be quick, while no change is in progress. Changes that
// arrive meanwhile wait. If ctx ends before do can run, Hold returns its error.
func (g *Gate) Hold(ctx context.Context, do func()) error {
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
func (g *Gate) tryShut() (next <-chan struct{}, ours bool) {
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

func (g *Gate) reopen() {
	g.mu.Lock()
	defer g.mu.Unlock()
	close(g.reopened)
	g.drained, g.reopened = nil, nil
}
