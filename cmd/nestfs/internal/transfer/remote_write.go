package transfer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/nestfs/nestfs/nfsserver/nfsclient"
)

// fill writes a file's data, runs finish, and syncs.
func (s *Session) fill(h nfsclient.Handle, e *Entry, finish func() error) error {
	if small, isSmall := e.content.(inMemory); isSmall {
		return s.fillSmall(h, chunk{data: small}, finish)
	}
	var writes errgroup.Group
	writes.SetLimit(min(window, s.job.InFlight))
	var failed atomic.Bool
	// These writes are stable, so nothing has to be kept for a server that restarts.
	err := readAll(e.content, func(c chunk) error {
		writes.Go(func() error {
			defer c.free()
			_, err := s.write(h, c, true)
			failed.CompareAndSwap(false, err != nil)
			return err
		})
		if failed.Load() {
			return context.Canceled
		}
		return nil
	})
	if err := cmp.Or(writes.Wait(), err); err != nil {
		return err
	}
	if err := s.resize(h, e.Size); err != nil {
		return err
	}
	return s.fillSmall(h, chunk{}, finish)
}

// fillSmall needs only one sync. If the server has lost the data before that, it starts again.
func (s *Session) fillSmall(h nfsclient.Handle, whole chunk, finish func() error) error {
	for range maxTries {
		verifiers, err := s.write(h, whole, false)
		if err == nil && bytes.HasSuffix(whole.data, zeros[:]) { // it may end in a hole
			err = s.resize(h, int64(len(whole.data)))
		}
		if err == nil {
			err = finish()
		}
		if err != nil {
			return err
		}
		committed, err := ask(s, func(c *nfsclient.Client) (uint64, error) { return c.Commit(h) })
		if err != nil || !slices.ContainsFunc(verifiers, func(v uint64) bool { return v != committed }) {
			return err
		}
	}
	return errors.New("the server keeps losing what is written; look at its log")
}

// write writes what is not zeros.
func (s *Session) write(h nfsclient.Handle, c chunk, stable bool) (verifiers []uint64, _ error) {
	for offset, data := range c.runs {
		verifier, err := ask(s, func(client *nfsclient.Client) (uint64, error) {
			return client.Write(h, data, uint64(offset), stable)
		})
		if err != nil {
			return nil, err
		}
		verifiers = append(verifiers, verifier)
	}
	return verifiers, nil
}

// resize gives a file its size, which may end in a hole.
func (s *Session) resize(h nfsclient.Handle, size int64) error {
	return s.do(func(c *nfsclient.Client) error { return c.SetAttr(h, nfsclient.Settings{Size: new(uint64(size))}) })
}
