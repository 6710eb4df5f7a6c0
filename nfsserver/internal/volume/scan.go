//go:build linux

package volume

import (
	"context"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// walkPatience is how long a call waits for a walk before it gets EAGAIN.
	walkPatience = 10 * time.Second
	// walkRest is the pause after a walk, as a multiple of the time it took.
	walkRest = 4
	// walkBatch names are indexed under one hold of the namespace lock.
	walkBatch = 256
)

// A scanner runs a volume's walks, one at a time.
type scanner struct {
	indexed atomic.Bool
	// partial says that another walk may find what the last could not read.
	partial atomic.Bool

	mu        sync.Mutex
	current   *walk
	next      *walk
	notBefore time.Time
	lastEnded time.Time
}

type walk struct {
	done chan struct{}
	err  error
}

// requestWalk returns a walk that will start after this moment.
func (v *Volume) requestWalk() *walk {
	s := &v.scanner
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != nil && !s.indexed.Load() {
		return s.current // nothing can have been missed before the first
	}
	if s.next == nil {
		s.next = &walk{done: make(chan struct{})}
		if s.current == nil {
			time.AfterFunc(time.Until(s.notBefore), v.runWalk)
		}
	}
	return s.next
}

func (v *Volume) runWalk() {
	s := &v.scanner
	s.mu.Lock()
	w := s.next
	s.current, s.next = w, nil
	s.mu.Unlock()

	began := time.Now()
	if w.err = v.walk(); w.err == nil {
		s.indexed.Store(true)
	} else if !v.closed.Load() {
		v.log.Warn("cannot index the volume", "error", w.err)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	rest := max(walkRest*time.Since(began), 10*time.Millisecond)
	s.current, s.lastEnded, s.notBefore = nil, time.Now(), time.Now().Add(rest)
	if s.next != nil {
		time.AfterFunc(rest, v.runWalk)
	}
	close(w.done)
}

// stop waits out the walk in progress, which ends early on a closed volume.
func (s *scanner) stop() {
	s.mu.Lock()
	w := s.current
	s.mu.Unlock()
	if w != nil {
		<-w.done
	}
}

func (v *Volume) awaitIndex() error {
	if v.scanner.indexed.Load() {
		return nil
	}
	return v.awaitWalk(v.requestWalk())
}

func (v *Volume) awaitWalk(w *walk) error {
	select {
	case <-w.done:
		return w.err
	case <-time.After(walkPatience):
		return unix.EAGAIN
	}
}

// Count makes sure that the volume has been walked, so that Usage is known.
func (v *Volume) Count(ctx context.Context) error {
	if v.scanner.indexed.Load() {
		return nil
	}
	w := v.requestWalk()
	select {
	case <-w.done:
		return w.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// recountSoon finds space that was freed behind our back, at most once a minute.
func (v *Volume) recountSoon() {
	v.scanner.mu.Lock()
	due := v.scanner.current == nil && time.Since(v.scanner.lastEnded) > time.Minute
	v.scanner.mu.Unlock()
	if due {
		v.requestWalk()
	}
}

// walk indexes the whole tree while calls go on.
func (v *Volume) walk() error {
	v.mu.Lock()
	for _, n := range v.index.byIno {
		n.seen = false
	}
	v.mu.Unlock()
	var failed error
	for pending := []*node{v.root}; len(pending) > 0; {
		n := pending[len(pending)-1]
		var err error
		pending, err = v.walkDir(n, pending[:len(pending)-1], &failed)
		if err != nil && n == v.root || fatal(err) {
			return err
		} else if !absent(err) {
			failed = err
		}
	}
	if v.scanner.partial.Store(failed != nil); failed != nil {
		v.pool.complaints.Do(func() { v.log.Error("cannot read part of the volume; the rest is served", "error", failed) })
	}
	v.sweep()
	return nil
}

// absent reports no error, or one for what is gone or closed to us, and so is simply not there to be served.
func absent(err error) bool {
	return err == nil || err == errMoved || err == unix.ESTALE || err == unix.ENOENT || err == unix.EACCES
}

// fatal reports an error that is not about one file, and so ends a walk.
func fatal(err error) bool { return err == unix.ENOMEM || err == unix.EAGAIN || err == os.ErrClosed }

// walkDir indexes one directory and appends its subdirectories to pending. It
// sets failed to the error of a name that it had to pass over.
func (v *Volume) walkDir(n *node, pending []*node, failed *error) ([]*node, error) {
	if v.closed.Load() {
		return pending, os.ErrClosed
	}
	v.namespace.Lock()
	dir, err := v.openNode(n)
	v.namespace.Unlock()
	if err != nil {
		return pending, err
	}
	defer dir.release()
	err = dir.readNames(walkBatch, func(names []string) error {
		if v.closed.Load() {
			return os.ErrClosed
		}
		v.namespace.Lock()
		defer v.namespace.Unlock()
		for _, name := range names {
			if name == stagingName {
				removeStaging(dir.fd)
			}
			child, _, err := v.observe(dir, name)
			if err == nil && child.dir {
				pending = append(pending, child)
			} else if fatal(err) {
				return err
			} else if !absent(err) {
				*failed = err
			}
		}
		return nil
	})
	return pending, err
}

// sweep forgets the files that the walk missed, unless they turn out to be
// there after all, as when a caller moved their directory during the walk.
func (v *Volume) sweep() {
	var missed []*node
	v.mu.Lock()
	for _, n := range v.index.byIno {
		if !n.seen {
			missed = append(missed, n)
		}
	}
	v.mu.Unlock()
	for _, n := range missed {
		if v.closed.Load() {
			return
		}
		v.namespace.Lock()
		v.pool.distrust(n)
		if f, err := v.openByAnyName(n); err == nil {
			f.release()
		} else if err == errMoved {
			v.forget(n)
		}
		v.namespace.Unlock()
	}
}
