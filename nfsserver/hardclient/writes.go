package hardclient

import (
	"context"
	"slices"
	"sync"

	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
)

// A chunk is the data of one WRITE.
type chunk struct {
	*buffer
	by     *File
	number uint64 // in the order of the caller's writes
	offset uint64

	// These are set when the server has taken it as unstable.
	ack, verifier, session uint64
}

func (c *chunk) end() uint64 { return c.offset + uint64(len(c.data)) }

// writes are a file's chunks, from the caller's write to the server's disk. A chunk goes from waiting
// to sending to unstable, and back to waiting if the server has lost it. Chunks that overlap keep their order.
type writes struct {
	file *file

	mu                         sync.Mutex
	waiting, sending, unstable []*chunk
	unstableBytes              int           // by capacity
	changed                    chan struct{} // nil unless someone waits

	made uint64 // the number of the last chunk
	// Someone waits for the chunks up to these numbers to be sent, or committed.
	sendUpTo, commitUpTo uint64
	// streak bytes have been written one after another, up to the offset next.
	streak, next uint64

	acks, resends              uint64
	isCommitting, mustResend   bool
	failures, failuresReported uint64
	lastFailure                error
}

// add takes the start of p, and returns how much. If it needs a buffer and room is nil, it returns the size it wants.
func (w *writes) add(by *File, p []byte, offset uint64, room *buffer) (taken, wanted int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if offset != w.next {
		w.streak, w.next = 0, offset
	}
	last := w.filling()
	continues := last != nil && last.by == by && last.end() == offset
	switch {
	case room == nil && (!continues || len(last.data) == cap(last.data)):
		return 0, int(min(w.streak+uint64(len(p)), rpc.MaxPayload))
	case room == nil:
	case continues && len(last.data) < cap(room.data):
		room.data = append(room.data, last.data...)
		w.file.client.freeBuffer(last.buffer)
		last.buffer = room
	default:
		w.made++
		last = &chunk{buffer: room, by: by, number: w.made, offset: offset}
		w.waiting = append(w.waiting, last)
	}
	taken = min(len(p), cap(last.data)-len(last.data))
	last.data = append(last.data, p[:taken]...)
	w.streak, w.next = w.streak+uint64(taken), last.end()
	w.advance()
	return taken, 0
}

// filling returns the newest chunk, if it is held back for the writes that may continue it.
func (w *writes) filling() *chunk {
	if len(w.waiting) == 0 {
		return nil
	}
	last := w.waiting[len(w.waiting)-1]
	if last.number != w.made || last.number <= w.sendUpTo || len(last.data) == rpc.MaxPayload {
		return nil
	}
	return last
}

func hasUpTo(chunks []*chunk, number uint64) bool {
	return slices.ContainsFunc(chunks, func(c *chunk) bool { return c.number <= number })
}

func (w *writes) hasUnsent(upTo uint64) bool {
	return hasUpTo(w.waiting, upTo) || hasUpTo(w.sending, upTo) || w.mustResend
}

func (w *writes) isClean() bool { return len(w.waiting)+len(w.sending)+len(w.unstable) == 0 }

// hurry has all chunks committed, and does not wait.
func (w *writes) hurry() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sendUpTo, w.commitUpTo = w.made, w.made
	w.advance()
}

// awaitCommitted returns when each chunk so far is on the server's disk, or has failed.
func (w *writes) awaitCommitted(ctx context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	upTo := w.made
	w.sendUpTo, w.commitUpTo = upTo, upTo
	return w.await(ctx, func() bool { return !w.hasUnsent(upTo) && !hasUpTo(w.unstable, upTo) })
}

// awaitSent returns when a read in a session would see each chunk so far, or that has failed.
// Only a commit tells whether the server still has what it took in an earlier session.
func (w *writes) awaitSent(ctx context.Context, session uint64) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	upTo := w.made
	w.sendUpTo = upTo
	return w.await(ctx, func() bool {
		inDoubt := len(w.unstable) > 0 && w.unstable[0].session < session
		if inDoubt {
			w.commitUpTo = max(w.commitUpTo, upTo, w.unstable[0].number)
			w.sendUpTo = max(w.sendUpTo, w.commitUpTo)
		}
		return !inDoubt && !w.hasUnsent(upTo)
	})
}

// await is called with mu held, and lets go of it while it waits.
func (w *writes) await(ctx context.Context, isDone func() bool) error {
	for !isDone() {
		w.advance()
		if w.changed == nil {
			w.changed = make(chan struct{})
		}
		changed := w.changed
		w.mu.Unlock()
		select {
		case <-changed:
			w.mu.Lock()
		case <-ctx.Done():
			w.mu.Lock()
			return context.Cause(ctx)
		}
	}
	return nil
}

// A progress is how far a file's writes have got.
type progress struct {
	acks, resends uint64
	isClean       bool
}

func (w *writes) progress() progress {
	w.mu.Lock()
	defer w.mu.Unlock()
	return progress{w.acks, w.resends, w.isClean()}
}

func (w *writes) bytes() (n int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, c := range slices.Concat(w.waiting, w.sending, w.unstable) {
		n += int64(len(c.data))
	}
	return n
}

// tell returns the last failure, if there have been more than told counts. With once, it counts them.
func (w *writes) tell(told *uint64, once bool) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if *told == w.failures {
		return nil
	}
	if once {
		*told = w.failures
	}
	w.failuresReported = w.failures
	return w.lastFailure
}

// failuresTold is where a new File starts to count: it hears only of failures that nobody has.
func (w *writes) failuresTold() uint64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.failuresReported
}
