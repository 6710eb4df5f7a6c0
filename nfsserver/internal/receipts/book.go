//go:build linux

package receipts

import (
	"cmp"
	"log/slog"
	"slices"
	"sync"
	"time"
)

const (
	// capacity is well over the number of calls that can run at once.
	capacity = 8191
	// perConnection receipts are kept, unless the book is full. Then the
	// connection that has the most gives one up.
	perConnection = 256
	// Lifetime is how long a receipt counts, in the server's running time. It is
	// bounded because version 3 clients come to use their numbers again.
	Lifetime = 15 * time.Minute
)

// A Key tells a call from all others, and is the same when the call is repeated.
type Key [16]byte

// A Call is a request that must run only once. The zero Call is none.
type Call struct {
	Key        Key
	Connection uint64 // differs between processes too
}

// A Book holds the receipts of one server.
type Book struct {
	file *file
	// now returns the time for which this process and the earlier ones have run.
	now    func() time.Duration
	opened time.Duration

	mu    sync.Mutex
	byKey map[Key]*Receipt
	// byConnection has the receipts that are done and unclaimed, oldest first.
	byConnection map[uint64][]*Receipt
	// doubtsByVolume has those that an earlier process left in doubt.
	doubtsByVolume map[uint64][]*Receipt
	// unsynced has the volumes in which an earlier process may have left changes off the disk.
	unsynced   map[uint64]bool
	freePlaces []int
}

// Open reads the book at a path, or starts one. The caller must close it.
func Open(path string, log *slog.Logger) (*Book, error) {
	boot, err := bootID()
	if err != nil {
		return nil, err
	}
	began := time.Now()
	return open(path, boot, func() time.Duration { return time.Since(began) }, log)
}

func open(path, boot string, uptime func() time.Duration, log *slog.Logger) (*Book, error) {
	f, records, wasClosed, err := openFile(path, boot, log)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(records, func(a, b record) int { return cmp.Compare(a.written, b.written) })
	var earlierRuns time.Duration
	if len(records) > 0 {
		earlierRuns = records[len(records)-1].written
	}
	b := &Book{
		file:           f,
		now:            func() time.Duration { return earlierRuns + uptime() },
		opened:         earlierRuns,
		byKey:          map[Key]*Receipt{},
		byConnection:   map[uint64][]*Receipt{},
		doubtsByVolume: map[uint64][]*Receipt{},
		unsynced:       map[uint64]bool{},
	}
	b.load(records, wasClosed)
	return b, nil
}

func (b *Book) load(records []record, wasClosed bool) {
	taken := make([]bool, capacity)
	for _, rec := range records {
		r := &Receipt{book: b, record: rec}
		if b.expired(r) || b.byKey[r.Key] != nil {
			continue
		}
		b.byKey[r.Key], taken[r.place] = r, true
		if r.state == inDoubt {
			b.doubtsByVolume[r.volume] = append(b.doubtsByVolume[r.volume], r)
		} else {
			b.byConnection[r.Connection] = append(b.byConnection[r.Connection], r)
		}
		if !wasClosed || r.state == inDoubt {
			b.unsynced[r.volume] = true
		}
	}
	for place := capacity - 1; place >= 0; place-- {
		if !taken[place] {
			b.freePlaces = append(b.freePlaces, place)
		}
	}
}

// Close ends the book's use. No receipt may be claimed.
func (b *Book) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	// Nobody syncs a volume that has been deleted, but its receipts expire.
	return b.file.close(len(b.unsynced) == 0 || b.now()-b.opened >= Lifetime)
}

// Has reports whether a call has run, is running, or may have run.
func (b *Book) Has(key Key) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	r := b.byKey[key]
	return r != nil && (r.claimed != nil || !b.expired(r))
}

// IsUnsynced reports whether an earlier process may have made changes to a
// volume that are not on the disk yet.
func (b *Book) IsUnsynced(volume uint64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.unsynced[volume]
}

// Synced says that they are now.
func (b *Book) Synced(volume uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.unsynced, volume)
}

func (b *Book) expired(r *Receipt) bool { return b.now()-r.written >= Lifetime }

// keep files a receipt that is done as its connection's latest.
func (b *Book) keep(r *Receipt) {
	b.byConnection[r.Connection] = append(b.byConnection[r.Connection], r)
	if len(b.byConnection[r.Connection]) > perConnection {
		b.dropOldest(r.Connection)
	}
}

// dropOldest leaves the record in the file, where it is still true, until its place is used again.
func (b *Book) dropOldest(connection uint64) {
	kept := b.byConnection[connection]
	b.forget(kept[0])
	b.byConnection[connection] = slices.Delete(kept, 0, 1)
	if len(kept) == 1 {
		delete(b.byConnection, connection)
	}
}

func (b *Book) forget(r *Receipt) {
	if b.byKey[r.Key] == r {
		delete(b.byKey, r.Key)
	}
	if r.place != noPlace {
		b.freePlaces = append(b.freePlaces, r.place)
	}
}

// takePlace returns noPlace only if every place belongs to a call that is running.
func (b *Book) takePlace() int {
	if len(b.freePlaces) == 0 {
		b.makeRoom()
	}
	last := len(b.freePlaces) - 1
	if last < 0 {
		return noPlace
	}
	place := b.freePlaces[last]
	b.freePlaces = b.freePlaces[:last]
	return place
}

// makeRoom drops a receipt that has expired or, failing that, the oldest of the connections that have the most.
func (b *Book) makeRoom() {
	var most []*Receipt
	now := b.now()
	for _, kept := range b.byConnection {
		if now-kept[0].written >= Lifetime {
			most = kept
			break
		}
		if len(kept) > len(most) || len(kept) == len(most) && kept[0].written < most[0].written {
			most = kept
		}
	}
	if most != nil {
		b.dropOldest(most[0].Connection)
	}
}
