package transfer

import (
	"cmp"
	"syscall"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/session"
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
		start, end, err := f.NextData(f.handle, uint64(from))
		return extent{max(from, int64(start)), max(1, int64(end-start))}, err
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
		n, err := f.Read(f.handle, c.data[have:], uint64(c.offset)+uint64(have))
		if err != nil || n == 0 {
			return cmp.Or(orReplaced(err), errChanged)
		}
		have += n
	}
	return nil
}

// contentOf returns what is not zeros of a file's data. Finish gives the file its attributes.
func (s server) contentOf(e *Entry, finish func(nfsclient.Handle) error) session.Content {
	var end int64
	data := func(write func([]byte, uint64) error) error {
		return readAll(e.content, func(c chunk) error {
			defer c.free()
			for offset, run := range c.runs {
				if err := write(run, uint64(offset)); err != nil {
					return err
				}
				end = offset + int64(len(run))
			}
			return nil
		})
	}
	return session.Content{Data: data, Window: min(window, s.job.InFlight), Finish: func(h nfsclient.Handle) error {
		if end < e.Size {
			if err := s.resize(h, e.Size); err != nil {
				return err
			}
		}
		return finish(h)
	}}
}

func keepAttributes(nfsclient.Handle) error { return nil }

// resize gives a file its size, which may end in a hole.
func (s server) resize(h nfsclient.Handle, size int64) error {
	return s.SetAttr(h, nfsclient.Settings{Size: new(uint64(size))})
}
