//go:build linux

package listing

import (
	"container/list"
	"sync"
	"sync/atomic"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/clock"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/index"
	"github.com/nestfs/nestfs/nfsserver/internal/wait"
)

// rereadPause is how long a listing stays fresh, as a multiple of the time that reading it took.
const rereadPause = 4

// A Listing is a directory's names. Our own changes are made to it as they
// happen, even while it is being read from the disk. Others show in the
// directory's ctime.
type Listing struct {
	wait.Task              // reading the directory
	root, dir  *index.Node // the root stands for the volume
	KeepsAttrs atomic.Bool // written under Cache.mu

	// Guarded by Cache.mu.
	place    *list.Element
	used     int64
	size     int
	finished bool // its last reader reached the end

	mu     sync.Mutex
	loaded bool
	names  sortedNames
	missed []Renaming // what happened before it was loaded
	ctime  inode.Time
	// settled says that ctime was old when it was read. If not, a change within
	// the same clock tick could have left it as it is.
	settled bool
	// freshUntil is the last epoch in which it is too new to read again. A
	// directory that is slow to read gets longer, as a walk does.
	freshUntil int64
}

// A Renaming takes one name from a directory and gives it another. Either may be "".
type Renaming struct{ Removed, Added string }

// After fills an empty batch with the names that follow a cookie; see sortedNames.after.
func (l *Listing) After(cookie uint64, batch []*Name) []*Name {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.names.after(cookie, batch)
}

// isValidFor reports whether l will do for a directory that has this ctime. A
// reader that is under way puts up with more, or it could take quadratic time.
func (l *Listing) isValidFor(ctime inode.Time, epoch int64, resuming bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	fresh, same := epoch <= l.freshUntil, l.ctime == ctime
	if resuming {
		return !l.loaded || same || fresh
	}
	return !l.loaded || same && (l.settled || fresh)
}

// update makes one of our edits, and returns the number of names.
func (l *Listing) update(r Renaming, before, after inode.Time) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.loaded {
		l.apply(r)
	} else {
		l.missed = append(l.missed, r)
	}
	if l.ctime == before {
		l.ctime, l.settled = after, false
	}
	return l.names.count
}

func (l *Listing) apply(r Renaming) {
	if r.Removed != "" {
		l.names.remove(newListedName(r.Removed))
	}
	if r.Added != "" {
		l.names.put(newListedName(r.Added))
	}
}

// load takes the names from read, with no lock held, and returns the number of names.
func (l *Listing) load(c *clock.Clock, read func(add func(name string)) error) (int, error) {
	began := c.Now()
	var names []*Name
	if err := read(func(name string) { names = append(names, newListedName(name)) }); err != nil {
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
	l.freshUntil = c.Epoch.Load() + int64(rereadPause*c.Since(began)/clock.EpochLength)
	return l.names.count, nil
}
