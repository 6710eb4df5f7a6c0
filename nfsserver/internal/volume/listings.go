//go:build linux

package volume

import (
	"container/list"
	"sync"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

const (
	maxListings = 1024
	// Past maxListed names in all, listings that nobody is partway through are dropped.
	maxListed = 400_000
	// Past maxListedInUse, so are the others, and their readers take quadratic time.
	maxListedInUse = 2_000_000
	// maxListedWithAttrs names have their attributes cached too.
	maxListedWithAttrs = 100_000
)

// listings is the cache of all volumes' listings. The one that grew last always stays.
type listings struct {
	clock *clock

	mu             sync.Mutex
	byDir          map[*node]*listing
	recent         list.List // of *listing, the latest used first
	names          int
	namesWithAttrs int
}

func (ls *listings) init(c *clock) {
	ls.clock = c
	ls.byDir = map[*node]*listing{}
}

// get returns a listing that stands for a directory, or nil.
func (ls *listings) get(dir *node, ctime inode.Time, resuming bool) *listing {
	epoch := ls.clock.epoch.Load()
	ls.mu.Lock()
	l := ls.byDir[dir]
	if l != nil {
		// Attributes are worth keeping only for a directory that is listed again.
		if l.finished && !l.keepsAttrs.Load() && ls.namesWithAttrs+l.size <= maxListedWithAttrs {
			l.keepsAttrs.Store(true)
			ls.namesWithAttrs += l.size
		}
		l.used, l.finished = epoch, false
		ls.recent.MoveToFront(l.place)
	}
	ls.mu.Unlock()
	if l == nil || !l.isValidFor(ctime, epoch, resuming) {
		return nil
	}
	return l
}

// put enters an empty listing, in place of any other of its directory.
func (ls *listings) put(l *listing) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if old := ls.byDir[l.dir]; old != nil {
		l.keepsAttrs.Store(old.keepsAttrs.Load())
		ls.remove(old)
	}
	l.place, l.used = ls.recent.PushFront(l), ls.clock.epoch.Load()
	ls.byDir[l.dir] = l
	ls.makeRoom(l)
}

// loaded says that a listing has been read, which may have taken many epochs.
func (ls *listings) loaded(l *listing, size int) {
	ls.resize(l, size)
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l.used = ls.clock.epoch.Load()
}

// finish says that a reader has reached the end of a listing.
func (ls *listings) finish(l *listing) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l.finished = true
}

// update makes an edit to its directory's listing. The caller holds the namespace lock.
func (ls *listings) update(e *edit) {
	ls.mu.Lock()
	l := ls.byDir[e.node]
	ls.mu.Unlock()
	if l != nil {
		ls.resize(l, l.update(e))
	}
}

// resize counts a listing's names.
func (ls *listings) resize(l *listing, size int) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.byDir[l.dir] != l {
		return
	}
	ls.count(l, -l.size)
	if ls.namesWithAttrs+size > maxListedWithAttrs {
		l.keepsAttrs.Store(false)
	}
	l.size = size
	ls.count(l, size)
	ls.makeRoom(l)
}

func (ls *listings) count(l *listing, names int) {
	ls.names += names
	if l.keepsAttrs.Load() {
		ls.namesWithAttrs += names
	}
}

func (ls *listings) makeRoom(keep *listing) {
	ls.shrink(maxListed, func(l *listing) bool { return l != keep && l.finished })
	ls.shrink(maxListedInUse, func(l *listing) bool { return l != keep })
}

// shrink drops listings that match, the least recently used first, until the rest fit.
func (ls *listings) shrink(names int, match func(*listing) bool) {
	for e := ls.recent.Back(); e != nil && (ls.names > names || len(ls.byDir) > maxListings); {
		l := e.Value.(*listing)
		e = e.Prev()
		if match(l) {
			ls.remove(l)
		}
	}
}

func (ls *listings) remove(l *listing) {
	ls.count(l, -l.size)
	delete(ls.byDir, l.dir)
	ls.recent.Remove(l.place)
}

// evict drops the listings that match. Match runs under the lock.
func (ls *listings) evict(match func(*listing) bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, l := range ls.byDir {
		if match(l) {
			ls.remove(l)
		}
	}
}
