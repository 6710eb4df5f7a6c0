//go:build linux

package daemon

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
	lines    []heldLine
}

type heldLine struct {
	level slog.Level
	write func()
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
	write := func() { _ = h.Handler.Handle(ctx, r) } // a log has nowhere to report its own failure
	h.lines = append(h.lines, heldLine{r.Level, write})
	return nil
}

// release writes the lines of a level or above, drops the others, and holds no more.
func (b *backlog) release(lowest slog.Level) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, line := range b.lines {
		if line.level >= lowest {
			line.write()
		}
	}
	b.released, b.lines = true, nil
}
