package transfer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/redial"
	"github.com/nestfs/nestfs/nfsserver/nfsclient"
)

type remoteFile struct {
	server
	handle nfsclient.Handle
	size   int64
}

func (f remoteFile) version() (version, error) {
	now, err := f.describe(f.handle)
	return version{now.Size, now.Mtime}, orReplaced(err)
}

// orReplaced explains a handle that is stale.
func orReplaced(err error) error {
	if err == syscall.ESTALE {
		return errReplaced
	}
	return err
}

func (f remoteFile) upTo(size int64) content { return remoteFile{f.server, f.handle, size} }

func (f remoteFile) extents() ([]extent, error) {
	found, err := findExtents(f.size, func(from int64) (extent, error) {
		return redial.Ask(f.Session, func(c *nfsclient.Client) (extent, error) {
			start, end, err := c.NextData(f.handle, uint64(from))
			return extent{max(from, int64(start)), max(1, int64(end-start))}, err
		})
	})
	if err == syscall.EOPNOTSUPP {
		return wholeFile(f.size), nil
	}
	return found, orReplaced(err)
}

// read keeps some chunks under way, and passes them on in order.
func (f remoteFile) read(extents []extent, take func(chunk) error) error {
	type reading struct {
		chunk
		done chan error
	}
	var underWay []reading
	takeOldest := func() error {
		oldest := underWay[0]
		underWay = underWay[1:]
		if err := <-oldest.done; err != nil {
			return err
		}
		return take(oldest.chunk)
	}
	for piece := range pieces(extents) {
		next := reading{newChunk(piece), make(chan error, 1)}
		go func() { next.done <- f.readChunk(next.chunk) }()
		underWay = append(underWay, next)
		if len(underWay) < min(window, f.job.InFlight) {
			continue
		}
		if err := takeOldest(); err != nil {
			return err
		}
	}
	for len(underWay) > 0 {
		if err := takeOldest(); err != nil {
			return err
		}
	}
	return nil
}

func (f remoteFile) readChunk(c chunk) error {
	for have := 0; have < len(c.data); {
		n, err := redial.Ask(f.Session, func(client *nfsclient.Client) (int, error) {
			return client.Read(f.handle, c.data[have:], uint64(c.offset)+uint64(have))
		})
		if err != nil || n == 0 {
			return cmp.Or(orReplaced(err), errChanged)
		}
		have += n
	}
	return nil
}

// fill writes a file's data, runs finish, and syncs.
func (s server) fill(h nfsclient.Handle, e *Entry, finish func() error) error {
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
func (s server) fillSmall(h nfsclient.Handle, whole chunk, finish func() error) error {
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
		committed, err := redial.Ask(s.Session, func(c *nfsclient.Client) (uint64, error) { return c.Commit(h) })
		if err != nil || !slices.ContainsFunc(verifiers, func(v uint64) bool { return v != committed }) {
			return err
		}
	}
	return errors.New("the server keeps losing what is written; look at its log")
}

// write writes what is not zeros.
func (s server) write(h nfsclient.Handle, c chunk, stable bool) (verifiers []uint64, _ error) {
	for offset, data := range c.runs {
		verifier, err := redial.Ask(s.Session, func(client *nfsclient.Client) (uint64, error) {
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
func (s server) resize(h nfsclient.Handle, size int64) error {
	return s.set(h, nfsclient.Settings{Size: new(uint64(size))})
}
