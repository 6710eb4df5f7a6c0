//go:build linux

package volume

import (
	"container/list"
	"sync"
	"sync/atomic"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/wait"
)

// largeDir is the size in bytes from which reading a directory counts as waiting.
const largeDir = 32 << 10

// A listing is a directory's names. Our own changes are made to it as they
// happen, even while it is being read from the disk. Others show in the
// directory's ctime.
type listing struct {
	wait.Task  // reading the directory
	volume     *Volume
	dir        *node
	keepsAttrs atomic.Bool // written under listings.mu

	// Guarded by listings.mu.
	place    *list.Element
	used     int64
	size     int
	finished bool // its last reader reached the end

	mu     sync.Mutex
	loaded bool
	names  sortedNames
	missed []renaming // what happened before it was loaded
	ctime  inode.Time
	// settled says that ctime was old when it was read. If not, a change within
	// the same clock tick could have left it as it is.
	settled bool
	// freshUntil is the last epoch in which it is too new to read again. A
	// directory that is slow to read gets longer, as a walk does.
	freshUntil int64
}

// A renaming takes one name from a directory and gives it another. Either may be "".
type renaming struct{ removed, added string }

// after is sortedNames.after.
func (l *listing) after(cookie uint64, batch []*listedName) []*listedName {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.names.after(cookie, batch)
}

// isValidFor reports whether l will do for a directory that has this ctime. A
// reader that is under way puts up with more, or it could take quadratic time.
func (l *listing) isValidFor(ctime inode.Time, epoch int64, resuming bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	fresh, same := epoch <= l.freshUntil, l.ctime == ctime
	if resuming {
		return !l.loaded || same || fresh
	}
	return !l.loaded || same && (l.settled || fresh)
}

// update makes one of our edits, and returns the number of names.
func (l *listing) update(e *edit) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := renaming{e.removed, e.added}
	if l.loaded {
		l.apply(r)
	} else {
		l.missed = append(l.missed, r)
	}
	if l.ctime == e.Before.Ctime {
		l.ctime, l.settled = e.After.Ctime, false
	}
	return l.names.count
}

func (l *listing) apply(r renaming) {
	if r.removed != "" {
		l.names.remove(newListedName(r.removed))
	}
	if r.added != "" {
		l.names.put(newListedName(r.added))
	}
}

// load reads the directory, with no lock held, and returns the number of names.
func (l *listing) load(dir *file) (int, error) {
	clock := &l.volume.pool.clock
	began := clock.now()
	var names []*listedName
	err := dir.readEntries(func(e disk.Entry) error {
		if name := string(e.Name); !l.volume.reserved(dir.node, name) {
			names = append(names, newListedName(name))
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	sorted := sortNames(names)

	l.mu.Lock()
	defer l.mu.Unlock()
	l.names = sorted
	for _, r := range l.missed {
		l.apply(r)
	}
	l.loaded, l.missed = true, nil
	l.freshUntil = clock.epoch.Load() + int64(walkPause*clock.since(began)/epochLength)
	return l.names.count, nil
}

// listing returns a directory's names. It reads them if need be, or waits for
// the call that is reading them.
func (c Call) listing(dir *file, a *inode.Attr, resuming bool) (l *listing, err error) {
	pool := c.volume.pool
	l = pool.listings.get(dir.node, a.Ctime, resuming)
	isNew := false
	if l == nil {
		l, isNew, err = c.volume.startListing(dir, resuming)
		if err != nil {
			return nil, err
		}
	}
	if !isNew {
		return l, c.patience.For(&l.Task, nil)
	}
	if a.Size >= largeDir {
		c.patience.WillWait()
	}
	size, err := l.load(dir)
	if err == nil {
		pool.listings.loaded(l, size)
	} else {
		pool.listings.evict(func(other *listing) bool { return other == l })
	}
	l.End(err)
	return l, err
}

// startListing enters a listing in the cache between two changes, so that it
// hears of all that its ctime does not cover. If it is new, the caller loads it.
func (v *Volume) startListing(dir *file, resuming bool) (l *listing, isNew bool, err error) {
	v.namespace.Lock()
	defer v.namespace.Unlock()
	st, err := dir.stat()
	if err != nil {
		return nil, false, err
	}
	if l := v.pool.listings.get(dir.node, st.Ctime, resuming); l != nil {
		return l, false, nil
	}
	settled := v.pool.clock.since(st.Ctime.Time()) > disk.CtimeTick
	l = &listing{Task: wait.NewTask(), volume: v, dir: dir.node, ctime: st.Ctime, settled: settled}
	v.pool.listings.put(l)
	return l, true, nil
}
