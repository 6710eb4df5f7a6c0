package session

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/redial"
	"github.com/nestfs/nestfs/nfsserver/nfsclient"
)

const (
	// A file's first maxHeld bytes are kept until their commit, so that a small file needs only one sync.
	// Any others are written as stable, so nothing has to be kept for a server that restarts.
	maxHeld = 256 << 10
	// maxLosses bounds how often a server may lose what is held.
	maxLosses = 10
)

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// A writer writes one file in version 3.
type writer struct {
	line   *redial.Line
	handle handle

	held      []heldWrite
	heldBytes int
	stable    *errgroup.Group
	// failed ends when a stable write fails.
	failed context.Context
}

type heldWrite struct {
	data   []byte
	offset uint64
}

func (v version3) Overwrite(h handle, c Content) error {
	w := &writer{line: v.line, handle: h}
	w.stable, w.failed = errgroup.WithContext(context.Background())
	w.stable.SetLimit(max(1, c.Window))
	err := c.Data(w.take)
	if err := cmp.Or(w.stable.Wait(), err); err != nil {
		return err
	}
	for range maxLosses {
		if isKept, err := w.commitHeld(c.Finish); isKept || err != nil {
			return err
		}
	}
	return errors.New("the server keeps losing what is written; look at its log")
}

func (w *writer) take(p []byte, offset uint64) error {
	if w.heldBytes+len(p) <= maxHeld {
		w.held, w.heldBytes = append(w.held, heldWrite{bytes.Clone(p), offset}), w.heldBytes+len(p)
		return nil
	}
	buffer := buffers.Get().(*bytes.Buffer)
	buffer.Reset()
	buffer.Write(p)
	w.stable.Go(func() error {
		defer buffers.Put(buffer)
		_, err := w.write(buffer.Bytes(), offset, true)
		return err
	})
	return context.Cause(w.failed)
}

// commitHeld reports whether the server still had all that it took when it committed.
func (w *writer) commitHeld(finish func(handle) error) (isKept bool, _ error) {
	var verifiers []uint64
	for _, held := range w.held {
		verifier, err := w.write(held.data, held.offset, false)
		if err != nil {
			return false, err
		}
		verifiers = append(verifiers, verifier)
	}
	if err := finish(w.handle); err != nil {
		return false, err
	}
	committed, err := redial.Ask(w.line, func(c *nfsclient.Client) (uint64, error) { return c.Commit(w.handle) })
	return !slices.ContainsFunc(verifiers, func(v uint64) bool { return v != committed }), err
}

func (w *writer) write(p []byte, offset uint64, stable bool) (verifier uint64, _ error) {
	return redial.Ask(w.line, func(c *nfsclient.Client) (uint64, error) { return c.Write(w.handle, p, offset, stable) })
}
