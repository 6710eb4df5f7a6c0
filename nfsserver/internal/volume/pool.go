//go:build linux

package volume

import (
	"container/list"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"
)

const (
	// maxFiles idle files stay open, with up to three descriptors each.
	maxFiles = 200
	// maxClosers deleted files are freed in the background at once.
	maxClosers = 32
	// An epoch bounds how late a change made behind our back shows up.
	epochLength = time.Second
	// idleEpochs pass before an unused file or listing is dropped.
	idleEpochs = 5
)

// A Pool holds what all volumes of a process share: open files, directory
// listings and the process's own identity.
type Pool struct {
	self     identity
	listings listingCache
	epoch    atomic.Int64
	stop     chan struct{}
	closers  chan struct{} // a token for each close in the background
	// complaints keeps a full disk from filling the log as well.
	complaints rate.Sometimes

	mu     sync.Mutex
	byNode map[*node]*file
	recent list.List // of *file, the latest used first
}

// NewPool returns a pool, which the caller must close.
func NewPool() (*Pool, error) {
	self, err := readIdentity()
	if err != nil {
		return nil, fmt.Errorf("nestfs needs /proc to be mounted: %w", err)
	}
	p := &Pool{self: self, byNode: map[*node]*file{}, stop: make(chan struct{}), closers: make(chan struct{}, maxClosers)}
	p.complaints.Interval = 10 * time.Second
	go p.tick()
	return p, nil
}

// Close stops the pool's clock. Its volumes are closed first.
func (p *Pool) Close() { close(p.stop) }

// RealOwners reports whether the process may act for any user. If not, every
// caller is served as the process's own user.
func (p *Pool) RealOwners() bool { return p.self.privileged }

func (p *Pool) tick() {
	ticker := time.NewTicker(epochLength)
	defer ticker.Stop()
	var tidying atomic.Bool
	for {
		select {
		case <-p.stop:
			return
		case <-ticker.C:
		}
		old := p.epoch.Add(1) - idleEpochs
		p.listings.evict(func(l *listing) bool { return l.used < old })
		// Evicting can wait for the disk, and the clock must not.
		if tidying.CompareAndSwap(false, true) {
			go func() {
				p.evict(func(f *file) bool { return f.used < old })
				tidying.Store(false)
			}()
		}
	}
}

// lookup returns n's open file, acquired, or nil.
func (p *Pool) lookup(n *node) *file {
	p.mu.Lock()
	defer p.mu.Unlock()
	f := p.byNode[n]
	if f != nil {
		f.refs.Add(1)
		f.used = p.epoch.Load()
		p.recent.MoveToFront(f.place)
	}
	return f
}

// insert takes over fd and returns n's open file, acquired.
func (p *Pool) insert(v *Volume, n *node, fd int, writable bool) *file {
	p.mu.Lock()
	if f := p.byNode[n]; f != nil {
		f.refs.Add(1)
		p.mu.Unlock()
		unix.Close(fd)
		return f
	}
	f := newFile(v, n, fd, writable)
	f.place, p.byNode[n] = p.recent.PushFront(f), f
	var victim *file
	if len(p.byNode) > maxFiles {
		victim = p.pickVictim()
	}
	p.mu.Unlock()
	if victim != nil {
		p.drop(victim)
	}
	return f
}

// pickVictim acquires the least recently used idle file, a clean one if there is any.
func (p *Pool) pickVictim() (victim *file) {
	for e := p.recent.Back(); e != nil; e = e.Prev() {
		if f := e.Value.(*file); f.idle() {
			if !f.dirty.Load() {
				victim = f
				break
			} else if victim == nil {
				victim = f
			}
		}
	}
	if victim != nil {
		victim.refs.Add(1)
	}
	return victim
}

// drop closes an acquired file unless it has come into use again. A dirty one
// is synced while it can still be found: once it is closed, the kernel may
// forget that writing it failed, and a commit must not miss that.
func (p *Pool) drop(f *file) {
	if f.dirty.Load() {
		_ = f.sync() // a failure changes the verifier, and callers write again
	}
	p.mu.Lock()
	unused := p.byNode[f.node] == f && f.refs.Load() == 2 && !f.dirty.Load()
	if unused {
		p.unlist(f)
		f.refs.Add(-1)
	}
	p.mu.Unlock()
	f.release()
}

func (p *Pool) unlist(f *file) {
	delete(p.byNode, f.node)
	p.recent.Remove(f.place)
}

// evict drops the idle files that match.
func (p *Pool) evict(match func(*file) bool) {
	var victims []*file
	p.mu.Lock()
	for _, f := range p.byNode {
		if f.idle() && match(f) {
			f.refs.Add(1)
			victims = append(victims, f)
		}
	}
	p.mu.Unlock()
	for _, f := range victims {
		p.drop(f)
	}
}

// retire lets go of a deleted file, so that its space comes back.
func (p *Pool) retire(n *node) {
	p.mu.Lock()
	f := p.byNode[n]
	if f != nil {
		p.unlist(f)
	}
	p.mu.Unlock()
	if f != nil {
		f.releaseInBackground() // the caller holds locks
	}
}

// distrust makes the next use of n's open file check its name.
func (p *Pool) distrust(n *node) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if f := p.byNode[n]; f != nil {
		f.checked.Store(-1)
	}
}

// writing reports whether a call may be changing n's size.
func (p *Pool) writing(n *node) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	f := p.byNode[n]
	return f != nil && f.writer.Load() >= 0
}

// shed turns a lack of descriptors into EAGAIN, and frees some for the retry.
func (p *Pool) shed(err error) error {
	if err != unix.EMFILE && err != unix.ENFILE {
		return err
	}
	p.evict(func(f *file) bool { return !f.dirty.Load() })
	return unix.EAGAIN
}
