package hardclient

import (
	"context"
	"io"
	"slices"

	"github.com/nestfs/nestfs/nfsserver/internal/compound"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
)

const (
	// maxSending bounds one file's writes that are under way.
	maxSending = 8
	// commitAt starts a commit early enough for writing to go on beside it.
	commitAt = maxBuffered / 4
)

// advance starts whatever can start. The caller holds mu.
func (w *writes) advance() {
	if w.mustResend {
		if len(w.sending) > 0 {
			return // those are newer, so they must be sent again too, and last
		}
		w.waiting = slices.Concat(w.unstable, w.waiting)
		w.unstable, w.unstableBytes, w.mustResend = nil, 0, false
	}
	for len(w.waiting) > 0 && w.maySend(w.waiting[0]) {
		c := w.waiting[0]
		w.waiting = w.waiting[1:]
		how := uint32(wire.Unstable)
		if c.number <= w.commitUpTo && w.isClean() {
			how = wire.FileSync // a lone chunk needs no second call
		}
		w.sending = append(w.sending, c)
		go w.send(c, how)
	}
	if !w.isCommitting && w.wantsCommit() {
		w.isCommitting = true
		go w.commit(w.unstable[0].by.user, w.acks)
	}
}

func (w *writes) maySend(c *chunk) bool {
	overlaps := func(other *chunk) bool { return c.offset < other.end() && other.offset < c.end() }
	return c != w.filling() && len(w.sending) < maxSending && !slices.ContainsFunc(w.sending, overlaps)
}

func (w *writes) wantsCommit() bool {
	return w.unstableBytes >= commitAt || !w.hasUnsent(w.commitUpTo) && hasUpTo(w.unstable, w.commitUpTo)
}

// update makes a change, and tells those who wait.
func (w *writes) update(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
	w.advance()
	if w.changed != nil {
		close(w.changed)
		w.changed = nil
	}
}

func (w *writes) send(c *chunk, how uint32) {
	f := w.file
	var written compound.Written
	var in uint64
	err := f.client.callAs(context.Background(), func(s *session) (request, error) {
		in = s.number
		id, err := f.stateFor(wire.ShareWrite)
		return request{cred: c.by.user, payload: c.data, under: f, steps: []compound.Step{
			compound.PutFH(f.handle), compound.Write(id, c.offset, len(c.data), how, &written),
		}}, err
	})
	if err == nil && int(written.Count) != len(c.data) {
		err = io.ErrShortWrite
	}
	w.update(func() {
		w.sending = slices.DeleteFunc(w.sending, func(other *chunk) bool { return other == c })
		if err != nil || how == wire.FileSync && written.Committed == wire.FileSync {
			w.end(c, err)
			return
		}
		w.acks++
		c.ack, c.verifier, c.session = w.acks, written.Verifier, in
		w.unstable = append(w.unstable, c)
		w.unstableBytes += cap(c.data)
	})
}

// end lets go of a chunk that is in no list.
func (w *writes) end(c *chunk, failure error) {
	w.file.client.freeBuffer(c.buffer)
	c.buffer = nil
	if failure != nil {
		w.failures, w.lastFailure = w.failures+1, failure
	}
}

func (w *writes) commit(as User, acks uint64) {
	var verifier uint64
	err := w.file.client.As(context.Background(), as).ask(compound.PutFH(w.file.handle), compound.Commit(&verifier))
	w.update(func() {
		w.isCommitting = false
		w.settle(acks, verifier, err)
	})
}

// noteCommit takes the result of a commit that was part of another call.
func (w *writes) noteCommit(acks, verifier uint64) {
	w.update(func() { w.settle(acks, verifier, nil) })
}

// settle applies the outcome of a commit, which began when the server had taken so many chunks.
func (w *writes) settle(acks, verifier uint64, failure error) {
	covered := w.unstable
	if i := slices.IndexFunc(covered, func(c *chunk) bool { return c.ack > acks }); i >= 0 {
		covered = covered[:i]
	}
	if failure == nil && slices.ContainsFunc(covered, func(c *chunk) bool { return c.verifier != verifier }) {
		w.mustResend = true
		w.resends++
		return
	}
	for _, c := range covered {
		w.unstableBytes -= cap(c.data)
		w.end(c, failure)
	}
	w.unstable = w.unstable[len(covered):]
}
