//go:build linux

package clock

import (
	"sync"
	"sync/atomic"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

// Changes says whether we may have changed an inode since some moment.
// Inodes share its stripes, so it can be wrong only by saying yes.
type Changes struct {
	latest  atomic.Uint64
	stripes [64]atomic.Uint64
	versions
}

// A Moment is a reading of Changes.
type Moment uint64

// Now returns the present moment.
func (c *Changes) Now() Moment { return Moment(c.latest.Load()) }

func (c *Changes) stripe(ino uint64) *atomic.Uint64 {
	return &c.stripes[ino%uint64(len(c.stripes))]
}

// Touch is called after the change, and before it is acknowledged.
func (c *Changes) Touch(ino uint64) {
	c.bump(ino)
	now, stripe := c.latest.Add(1), c.stripe(ino)
	for {
		old := stripe.Load()
		if old >= now || stripe.CompareAndSwap(old, now) {
			return
		}
	}
}

// TouchedSince reports whether an inode may have changed since a moment.
func (c *Changes) TouchedSince(ino uint64, m Moment) bool {
	return Moment(c.stripe(ino).Load()) > m
}

// maxVersioned bounds each of the two maps in versions.
const maxVersioned = 16 << 10

// versions tells a file's states apart, which its ctime alone cannot do: before
// Linux 6.13, changes within one clock tick leave the same ctime.
//
// A version is the ctime in nanoseconds plus a count of our changes. Each change
// counts, so a bare ctime never stands for a state that another followed in the
// same tick. Forgetting a count, here or by a restart, therefore makes clients
// drop their cache once, but never makes them trust an old one.
type versions struct {
	mu            sync.RWMutex
	recent, older map[uint64]uint32 // by inode number
}

func (vs *versions) bump(ino uint64) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	count := vs.countOf(ino)
	if vs.recent == nil || len(vs.recent) >= maxVersioned {
		vs.recent, vs.older = map[uint64]uint32{}, vs.recent
	}
	vs.recent[ino] = max(count+1, 1)
}

// Version returns the version of an inode that has this ctime.
func (vs *versions) Version(ino uint64, ctime inode.Time) uint64 {
	vs.mu.RLock()
	defer vs.mu.RUnlock()
	return uint64(ctime.Sec)*1e9 + uint64(ctime.Nsec) + uint64(vs.countOf(ino))
}

func (vs *versions) countOf(ino uint64) uint32 {
	if count, found := vs.recent[ino]; found {
		return count
	}
	return vs.older[ino]
}
