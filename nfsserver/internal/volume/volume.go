//go:build linux

package volume

import (
	"cmp"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"github.com/nestfs/nestfs/nfsserver/internal/receipts"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

// Durability says what is on disk when a method returns.
type Durability uint8

const (
	// Strict syncs every change but an unstable write, which waits for its Commit.
	Strict Durability = iota
	// None syncs nothing.
	None
)

// Config describes a volume.
type Config struct {
	Dir string
	// Hidden is a name in Dir that callers can neither see nor make.
	Hidden string
	// IndexFile is where the index is stored between runs, or "" for nowhere.
	IndexFile string
	// Receipts keeps calls from running twice. It may be nil. ID stands for the volume there, in every process.
	Receipts *receipts.Book
	ID       uint64
	// Source is the wanted source of generations. If Dir does not offer it,
	// the best that it does offer is used.
	Source     disk.Source
	Limit      int64 // bytes; 0 for none
	RootSquash bool
	// Devices lets root make device files.
	Devices    bool
	Durability Durability
	Log        *slog.Logger
}

// A Volume is one served directory tree. Its files are reached through Enter.
// An idle one holds no descriptor and no goroutine.
type Volume struct {
	pool       *Pool
	hidden     string
	durability Durability
	log        *slog.Logger
	source     disk.Source
	traits     disk.Traits
	receipts   *receipts.Book
	id         uint64

	root     root
	gate     gate
	index    index
	ledger   ledger
	changes  changeCounter
	walker   walker
	saver    indexSaver
	captures captureList

	// namespace makes a change of names and its update of the index one step.
	namespace sync.Mutex

	firstUse    sync.Once
	rootSquash  atomic.Bool
	devices     atomic.Bool
	verifier    atomic.Uint64
	dirtyFiles  atomic.Int32
	maxFileSize atomic.Int64 // 0 until it is known
	noNowait    atomic.Bool  // the file system refuses RWF_NOWAIT

	// These say what an earlier process left unfinished.
	hasDoubts, inheritsUnsynced atomic.Bool
}

// Open returns the volume in a directory. If no stored index gives its use, a
// walk in the background counts it.
func (p *Pool) Open(c Config) (*Volume, error) {
	t, source, err := disk.Probe(c.Dir, c.Source)
	if err != nil {
		return nil, err
	}
	return p.open(c, t, source)
}

func (p *Pool) open(c Config, t disk.Traits, source disk.Source) (*Volume, error) {
	v := &Volume{
		pool:       p,
		hidden:     c.Hidden,
		durability: c.Durability,
		log:        cmp.Or(c.Log, slog.Default()),
		source:     source,
		traits:     t,
		receipts:   c.Receipts,
		id:         c.ID,
	}
	if c.Receipts != nil {
		v.hasDoubts.Store(len(c.Receipts.Doubts(c.ID)) > 0)
		v.inheritsUnsynced.Store(c.Receipts.IsUnsynced(c.ID))
	}
	if err := v.root.init(c.Dir, source); err != nil {
		return nil, fmt.Errorf("identify %s: %w", c.Dir, err)
	}
	v.rootSquash.Store(c.RootSquash)
	v.devices.Store(c.Devices)
	v.verifier.Store(rand.Uint64())
	v.ledger.setLimit(c.Limit)
	v.index.init(c.IndexFile != "")
	v.walker.init(v.survey, v.walked, &p.clock, p.walkTurns)
	stored := v.saver.init(v, c.IndexFile)
	if stored.Set {
		v.ledger.setEstimate(stored.Value)
	} else {
		v.walker.join()
	}
	p.add(v)
	return v, nil
}

// Close syncs and closes the volume's files, and brings its stored index up to
// date. No Call may be running.
func (v *Volume) Close() {
	if v.shut() {
		v.saver.close()
	}
}

// Discard is Close for a volume that is not expected back. It removes the stored index.
func (v *Volume) Discard() {
	if v.shut() {
		v.saver.discard()
	}
}

// shut stops the walks, and syncs and closes the files. It reports false if that has been done already.
func (v *Volume) shut() bool {
	if !v.pool.remove(v) {
		return false
	}
	v.walker.stop()
	_ = Call{volume: v}.syncInherited() // a failure leaves it to the next process
	v.pool.descriptors.syncAndEvict(func(f *file) bool { return f.volume == v })
	v.pool.listings.evict(func(l *listing) bool { return l.volume == v })
	return true
}

// Source returns where the volume's generations come from.
func (v *Volume) Source() disk.Source { return v.source }

// Durability returns the volume's mode.
func (v *Volume) Durability() Durability { return v.durability }

// SetRootSquash says whether uid and gid 0 count as nobody.
func (v *Volume) SetRootSquash(on bool) { v.rootSquash.Store(on) }

// SetDevices says whether root may make device files.
func (v *Volume) SetDevices(on bool) { v.devices.Store(on) }

// SetLimit changes the limit; 0 removes it. What is over a new limit stays.
func (v *Volume) SetLimit(bytes int64) { v.ledger.setLimit(bytes) }

// Usage returns the volume's use without waiting for anything.
func (v *Volume) Usage() Usage { return v.ledger.usage(v.index.len()) }

// Path returns a path from the root to a file, or "" if the index has none.
func (v *Volume) Path(ref inode.Ref) string { return v.index.path(ref) }
