//go:build linux

package volume

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxListed names are cached in all, or one directory if it has more.
	maxListed = 400_000
	// Attributes are cached only in directories up to this size.
	maxListedWithAttrs = maxListed / 4
	maxListings        = 1024
)

// Cookies 0 to 2 are the start, "." and "..".
const firstCookie = 3

// cookieOf depends on the name alone, so a listing can be resumed after any
// change and any restart. It fits a signed offset.
func cookieOf(name string) uint64 { return max(stableHash(name)>>1, firstCookie) }

type listedName struct {
	cookie uint64
	name   string
	cached atomic.Pointer[cachedEntry]
}

type cachedEntry struct {
	Entry
	epoch  int64
	moment uint64 // of Volume.changes, from before the attributes were read
}

func compareListed(a, b *listedName) int {
	return cmp.Or(cmp.Compare(a.cookie, b.cookie), strings.Compare(a.name, b.name))
}

// A listing is a directory's names in cookie order. Our own changes are made
// to it as they happen; others show in the directory's ctime.
type listing struct {
	volume *Volume
	// freshUntil is the last epoch in which it is too new to read again. A
	// directory that is slow to read gets longer, as a walk does.
	freshUntil int64

	// Guarded by listingCache.mu.
	used   int64
	weight int

	mu    sync.Mutex
	names []*listedName
	ctime Time
	// settled says that ctime was old when it was read. If not, a change within
	// the same clock tick could have left it as it is.
	settled bool
}

// after appends to batch the names that follow a cookie, up to its capacity
// and then as far as the cookies stay equal.
func (l *listing) after(cookie uint64, batch []*listedName) (_ []*listedName, total int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	start, _ := slices.BinarySearchFunc(l.names, cookie, func(n *listedName, c uint64) int {
		return cmp.Or(cmp.Compare(n.cookie, c), -1)
	})
	end := min(len(l.names), start+cap(batch))
	for end > start && end < len(l.names) && l.names[end].cookie == l.names[end-1].cookie {
		end++
	}
	return append(batch, l.names[start:end]...), len(l.names)
}

// current reports whether l can stand for the directory. A listing in progress
// puts up with others' changes while l is fresh, or it could take quadratic time.
func (l *listing) current(dir *Attr, resuming bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	fresh := l.volume.pool.epoch.Load() <= l.freshUntil
	return l.ctime == dir.Ctime && (l.settled || fresh) || resuming && fresh
}

type listingCache struct {
	mu     sync.Mutex
	byNode map[*node]*listing
	weight int
}

func (lc *listingCache) get(n *node, epoch int64) *listing {
	lc.mu.Lock()
	defer lc.mu.Unlock()
	l := lc.byNode[n]
	if l != nil {
		l.used = epoch
	}
	return l
}

func (lc *listingCache) put(n *node, l *listing) {
	lc.mu.Lock()
	defer lc.mu.Unlock()
	if lc.byNode == nil {
		lc.byNode = map[*node]*listing{}
	}
	lc.remove(n)
	lc.byNode[n] = l
	lc.weigh(n, l, len(l.names))
}

// weigh counts a cached listing's names, and drops others to make room for them.
func (lc *listingCache) weigh(n *node, l *listing, names int) {
	if names <= maxListedWithAttrs {
		names *= 4 // for the attributes
	}
	lc.weight += names - l.weight
	l.weight = names
	for other := range lc.byNode { // in random order
		if lc.weight <= maxListed && len(lc.byNode) <= maxListings {
			break
		} else if other != n {
			lc.remove(other)
		}
	}
}

func (lc *listingCache) remove(n *node) {
	if l := lc.byNode[n]; l != nil {
		lc.weight -= l.weight
		delete(lc.byNode, n)
	}
}

func (lc *listingCache) evict(match func(*listing) bool) {
	lc.mu.Lock()
	defer lc.mu.Unlock()
	for n, l := range lc.byNode {
		if match(l) {
			lc.remove(n)
		}
	}
}

// update makes an edit to the cached listing. The caller holds the namespace lock.
func (lc *listingCache) update(e *edit) {
	lc.mu.Lock()
	l := lc.byNode[e.dir.node]
	lc.mu.Unlock()
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, name := range [...]string{e.removed, e.added} {
		if name == "" {
			continue
		}
		entry := &listedName{cookie: cookieOf(name), name: name}
		switch i, found := slices.BinarySearchFunc(l.names, entry, compareListed); {
		case found && name == e.added:
			l.names[i] = entry
		case found:
			l.names = slices.Delete(l.names, i, i+1)
		case name == e.added:
			l.names = slices.Insert(l.names, i, entry)
		}
	}
	if l.ctime == e.Before.Ctime {
		l.ctime, l.settled = e.After.Ctime, false
	}
	lc.mu.Lock()
	defer lc.mu.Unlock()
	if lc.byNode[e.dir.node] == l {
		lc.weigh(e.dir.node, l, len(l.names))
	}
}

// listing returns a directory's names, reading them if need be.
func (v *Volume) listing(dir *file, a *Attr, resuming bool) (*listing, error) {
	epoch := v.pool.epoch.Load()
	if l := v.pool.listings.get(dir.node, epoch); l != nil && l.current(a, resuming) {
		return l, nil
	}
	v.namespace.Lock()
	defer v.namespace.Unlock()
	st, err := dir.stat()
	if err != nil {
		return nil, err
	}
	if l := v.pool.listings.get(dir.node, epoch); l != nil && l.current(&st.Attr, resuming) {
		return l, nil
	}
	began := time.Now()
	l := &listing{volume: v, ctime: st.Ctime, settled: began.Unix()-st.Ctime.Sec > 2}
	err = dir.readNames(4096, func(names []string) error {
		batch := make([]listedName, len(names))
		for i, name := range names {
			if !v.reserved(dir.node, name) {
				batch[i].cookie, batch[i].name = cookieOf(name), name
				l.names = append(l.names, &batch[i])
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(l.names, compareListed)
	l.used = v.pool.epoch.Load()
	l.freshUntil = l.used + int64(walkRest*time.Since(began)/epochLength)
	v.pool.listings.put(dir.node, l)
	return l, nil
}
