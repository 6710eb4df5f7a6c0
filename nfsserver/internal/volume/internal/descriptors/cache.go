//go:build linux

// Package descriptors keeps files open between calls, and makes their fsyncs.
//
// Whoever holds a lock takes only those on later lines. An fsync holds none.
//
//	File.Changing
//	File.openMu, File.syncMu
//	Cache.mu
package descriptors

import (
	"container/list"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/clock"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/index"
)

const (
	// maxFiles idle files stay open, with up to three descriptors each.
	maxFiles = 200
	// A file with unsynced data cannot be closed, so fewer may be dirty. The
	// last of those places are kept for volumes that have under dirtyShare.
	maxDirty, manyDirty, dirtyShare = 192, 128, 8
	// maxClosers deleted files are freed in the background at once.
	maxClosers = 32
)

// A Cache keeps the files of all volumes open between calls. Making room
// never syncs, so no call waits for another file's data.
type Cache struct {
	clock   *clock.Clock
	kernel  *disk.SlowCalls
	closers chan struct{} // a token for each close in the background
	dirty   atomic.Int32

	mu     sync.Mutex
	byNode map[*index.Node]*File
	recent list.List // of *File, the latest used first
}

// New returns an empty cache.
func New(c *clock.Clock, kernel *disk.SlowCalls) *Cache {
	closers := make(chan struct{}, maxClosers)
	return &Cache{clock: c, kernel: kernel, closers: closers, byNode: map[*index.Node]*File{}}
}

// A Group is one volume's files in the cache.
type Group struct {
	Cache *Cache
	// Failed is told when the disk fails a write or a sync.
	Failed func(action string, err error)
	// Verifier changes then too, so that callers send all uncommitted data again.
	Verifier atomic.Uint64
	dirty    atomic.Int32
}

// LostData says that the disk has failed.
func (g *Group) LostData(action string, err error) {
	g.Verifier.Add(1)
	g.Failed(action, err)
}

// Lookup returns n's open file, acquired, or nil.
func (d *Cache) Lookup(n *index.Node) *File {
	d.mu.Lock()
	defer d.mu.Unlock()
	f := d.byNode[n]
	if f != nil {
		f.refs.Add(1)
		f.used = d.clock.Epoch.Load()
		d.recent.MoveToFront(f.place)
	}
	return f
}

// Trusted is Lookup for a file that was seen to be in its place in that epoch.
func (d *Cache) Trusted(n *index.Node, epoch int64) *File {
	f := d.Lookup(n)
	if f != nil && f.Checked.Load() != epoch {
		f.Release()
		return nil
	}
	return f
}

// Dirs returns the open directories, the latest used first.
func (g *Group) Dirs() (dirs []*index.Node) {
	g.Cache.mu.Lock()
	defer g.Cache.mu.Unlock()
	for e := g.Cache.recent.Front(); e != nil; e = e.Next() {
		if f := e.Value.(*File); f.group == g && f.Node.Dir {
			dirs = append(dirs, f.Node)
		}
	}
	return dirs
}

// Insert takes over fd and returns n's open file, acquired.
func (g *Group) Insert(n *index.Node, fd int, writable bool) *File {
	d := g.Cache
	d.mu.Lock()
	if f := d.byNode[n]; f != nil {
		f.refs.Add(1)
		d.mu.Unlock()
		unix.Close(fd)
		return f
	}
	f := newFile(g, n, fd, writable, d.clock.Epoch.Load())
	f.place, d.byNode[n] = d.recent.PushFront(f), f
	surplus := d.unlistClean(len(d.byNode)-maxFiles, nil)
	d.mu.Unlock()
	releaseAll(surplus)
	return f
}

// unlistClean takes out up to count idle, clean files, the least recently used
// first. Match may be nil. The caller holds mu, and releases the files without it.
func (d *Cache) unlistClean(count int, match func(*File) bool) (files []*File) {
	for e := d.recent.Back(); e != nil && len(files) < count; {
		f := e.Value.(*File)
		e = e.Prev()
		if f.idle() && !f.dirty.Load() && (match == nil || match(f)) {
			d.unlist(f)
			files = append(files, f)
		}
	}
	return files
}

func (d *Cache) unlist(f *File) {
	delete(d.byNode, f.Node)
	d.recent.Remove(f.place)
}

func releaseAll(files []*File) {
	for _, f := range files {
		f.Release()
	}
}

// evict closes the idle, clean files that match.
func (d *Cache) evict(match func(*File) bool) {
	d.mu.Lock()
	files := d.unlistClean(len(d.byNode), match)
	d.mu.Unlock()
	releaseAll(files)
}

// CloseIdle syncs and closes the idle files that were last used before an epoch.
func (d *Cache) CloseIdle(epoch int64) {
	d.syncAndEvict(func(f *File) bool { return f.used < epoch })
}

// CloseAll syncs and closes the group's idle files.
func (g *Group) CloseAll() { g.Cache.syncAndEvict(func(f *File) bool { return f.group == g }) }

// syncAndEvict closes the idle files that match. A dirty one is synced while it
// can still be found: once it is closed, the kernel may forget that writing it
// failed, and a commit must not miss that.
func (d *Cache) syncAndEvict(match func(*File) bool) {
	var dirty []*File
	d.mu.Lock()
	for _, f := range d.byNode {
		if f.dirty.Load() && match(f) {
			f.refs.Add(1)
			dirty = append(dirty, f)
		}
	}
	d.mu.Unlock()
	for _, f := range dirty {
		_ = f.Sync() // a failure changes the verifier, and callers write again
		f.Release()
	}
	d.evict(match)
}

// Retire lets go of a deleted file, so that its space comes back.
func (d *Cache) Retire(n *index.Node) {
	d.mu.Lock()
	f := d.byNode[n]
	if f != nil {
		d.unlist(f)
	}
	d.mu.Unlock()
	if f != nil {
		d.ReleaseInBackground(f) // the caller may hold locks
	}
}

// ReleaseInBackground releases a deleted file, whose last close frees its
// blocks and may wait for the disk.
func (d *Cache) ReleaseInBackground(f *File) {
	if f.refs.Add(-1) > 0 {
		return
	}
	select {
	case d.closers <- struct{}{}:
		go func() {
			f.close()
			<-d.closers
		}()
	default:
		f.close()
	}
}

// ForceRecheck makes the next use of n's open file check its name.
func (d *Cache) ForceRecheck(n *index.Node) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if f := d.byNode[n]; f != nil {
		f.Checked.Store(-1)
	}
}

// FreeIfExhausted turns a lack of descriptors into EAGAIN, and frees some for the retry.
func (d *Cache) FreeIfExhausted(err error) error {
	if err != unix.EMFILE && err != unix.ENFILE {
		return err
	}
	d.evict(nil)
	return unix.EAGAIN
}

// MayStayDirty reports whether there is room to keep unsynced data in f.
func (f *File) MayStayDirty() bool {
	all := f.group.Cache.dirty.Load()
	return f.dirty.Load() || all < manyDirty || all < maxDirty && f.group.dirty.Load() < dirtyShare
}
