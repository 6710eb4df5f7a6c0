//go:build linux

package main

import (
	"context"
	"log/slog"
	"sync"
)

// maxHeld lines are kept back; past that they go out at once.
const maxHeld = 100

// A heldLog keeps its lines back until it is released.
type heldLog struct {
	slog.Handler
	*backlog
}

type backlog struct {
	mu       sync.Mutex
	released bool
	lines    []func()
}

func holdLog(h slog.Handler) heldLog { return heldLog{h, &backlog{}} }

func (h heldLog) WithAttrs(attrs []slog.Attr) slog.Handler {
	return heldLog{h.Handler.WithAttrs(attrs), h.backlog}
}

func (h heldLog) WithGroup(name string) slog.Handler {
	return heldLog{h.Handler.WithGroup(name), h.backlog}
}

func (h heldLog) Handle(ctx context.Context, r slog.Record) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.released || len(h.lines) == maxHeld {
		return h.Handler.Handle(ctx, r)
	}
	r = r.Clone()
	h.lines = append(h.lines, func() { _ = h.Handler.Handle(ctx, r) }) // a log has nowhere to report its own failure
	return nil
}

func (b *backlog) release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, write := range b.lines {
		write()
	}
	b.released, b.lines = true, nil
}
