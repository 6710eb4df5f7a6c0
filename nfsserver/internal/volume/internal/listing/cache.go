//go:build linux

// Package listing keeps the names of directories in memory, in the order of their cookies.
//
// The Cache's lock and a Listing's are never held together, and no other is taken
// under either. Reading a directory holds neither.
package listing

import (
	"container/list"
	"sync"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/clock"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/index"
	"github.com/nestfs/nestfs/nfsserver/internal/wait"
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

// A Cache holds all volumes' listings. The one that grew last always stays.
type Cache struct {
	clock *clock.Clock

	mu             sync.Mutex
	byDir          map[*index.Node]*Listing
	recent         list.List // of *Listing, the latest used first
	names          int
	namesWithAttrs int
}

// New returns an empty cache.
func New(c *clock.Clock) *Cache { return &Cache{clock: c, byDir: map[*index.Node]*Listing{}} }

// Get returns a listing that stands for a directory, or nil.
func (ls *Cache) Get(dir *index.Node, ctime inode.Time, resuming bool) *Listing {
	epoch := ls.clock.Epoch.Load()
	ls.mu.Lock()
	l := ls.byDir[dir]
	if l != nil {
		// Attributes are worth keeping only for a directory that is listed again.
		if l.finished && !l.KeepsAttrs.Load() && ls.namesWithAttrs+l.size <= maxListedWithAttrs {
			l.KeepsAttrs.Store(true)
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

// Start enters an empty listing, in place of any other of its directory.
func (ls *Cache) Start(root, dir *index.Node, ctime inode.Time) *Listing {
	settled := ls.clock.Since(ctime.Time()) > disk.CtimeTick
	l := &Listing{Task: wait.NewTask(), root: root, dir: dir, ctime: ctime, settled: settled}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if old := ls.byDir[l.dir]; old != nil {
		l.KeepsAttrs.Store(old.KeepsAttrs.Load())
		ls.remove(old)
	}
	l.place, l.used = ls.recent.PushFront(l), ls.clock.Epoch.Load()
	ls.byDir[l.dir] = l
	ls.makeRoom(l)
	return l
}

// Load fills a listing from Start with the names that read adds, and ends its task.
func (ls *Cache) Load(l *Listing, read func(add func(name string)) error) error {
	size, err := l.load(ls.clock, read)
	if err == nil {
		ls.resize(l, size)
		ls.mu.Lock()
		l.used = ls.clock.Epoch.Load() // reading may have taken many epochs
		ls.mu.Unlock()
	} else {
		ls.evict(func(other *Listing) bool { return other == l })
	}
	l.End(err)
	return err
}

// Finish says that a reader has reached the end of a listing.
func (ls *Cache) Finish(l *Listing) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l.finished = true
}

// Update tells a directory's listing of a change of ours, and of the ctimes around it.
// The caller keeps other changes and Start out.
func (ls *Cache) Update(dir *index.Node, r Renaming, before, after inode.Time) {
	ls.mu.Lock()
	l := ls.byDir[dir]
	ls.mu.Unlock()
	if l != nil {
		ls.resize(l, l.update(r, before, after))
	}
}

// resize counts a listing's names.
func (ls *Cache) resize(l *Listing, size int) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.byDir[l.dir] != l {
		return
	}
	ls.count(l, -l.size)
	if ls.namesWithAttrs+size > maxListedWithAttrs {
		l.KeepsAttrs.Store(false)
	}
	l.size = size
	ls.count(l, size)
	ls.makeRoom(l)
}

func (ls *Cache) count(l *Listing, names int) {
	ls.names += names
	if l.KeepsAttrs.Load() {
		ls.namesWithAttrs += names
	}
}

func (ls *Cache) makeRoom(keep *Listing) {
	ls.shrink(maxListed, func(l *Listing) bool { return l != keep && l.finished })
	ls.shrink(maxListedInUse, func(l *Listing) bool { return l != keep })
}

// shrink drops listings that match, the least recently used first, until the rest fit.
func (ls *Cache) shrink(names int, match func(*Listing) bool) {
	for e := ls.recent.Back(); e != nil && (ls.names > names || len(ls.byDir) > maxListings); {
		l := e.Value.(*Listing)
		e = e.Prev()
		if match(l) {
			ls.remove(l)
		}
	}
}

func (ls *Cache) remove(l *Listing) {
	ls.count(l, -l.size)
	delete(ls.byDir, l.dir)
	ls.recent.Remove(l.place)
}

// DropIdle drops the listings that have been read, and were last used before an epoch.
func (ls *Cache) DropIdle(epoch int64) {
	ls.evict(func(l *Listing) bool { return l.used < epoch && l.Ended() })
}

// DropAll drops the listings of the volume that has this root.
func (ls *Cache) DropAll(root *index.Node) { ls.evict(func(l *Listing) bool { return l.root == root }) }

// evict drops the listings that match. Match runs under the lock.
func (ls *Cache) evict(match func(*Listing) bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, l := range ls.byDir {
		if match(l) {
			ls.remove(l)
		}
	}
}
