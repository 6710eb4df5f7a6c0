//go:build linux

// Package indexfile stores a volume's index and its use, so that a restart need not wait for a walk.
//
// A Saver holds its lock while it writes, and takes the index's and the ledger's
// under it. A Reader takes no lock.
package indexfile

import (
	"cmp"
	"iter"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/clock"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/index"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/ledger"
)

// saveRetry is the pause after a failure, so that we do not keep filling a disk that is nearly full.
const saveRetry = time.Minute

// A Saver keeps a volume's stored index up to date. It appends what has
// changed, and now and then writes the file afresh.
type Saver struct {
	Path     string // "" for nowhere
	RootSalt func() uint32
	Index    *index.Index
	Ledger   *ledger.Ledger
	Clock    *clock.Clock
	Failed   func(error) // is told of each failure to save

	mu     sync.Mutex
	closed bool
	// current says that the file was written afresh for the root with this salt,
	// and has missed nothing since.
	current    bool
	salt       uint32
	saved      inode.Option[ledger.Totals]
	retryAfter time.Time
	// The size of the file's first run, and what has been appended to it.
	firstPages, laterPages, laterRuns int64
}

// Load comes first. It returns the use that the last process stored, if any.
func (s *Saver) Load() inode.Option[ledger.Totals] {
	s.saved = s.file().totals()
	return s.saved
}

// Reader opens the file for searching.
func (s *Saver) Reader() (*Reader, error) { return s.file().open(os.O_RDONLY) }

func (s *Saver) file() indexFile { return indexFile{s.Path, s.RootSalt()} }

// Save stores what has changed.
func (s *Saver) Save() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.saveLocked()
}

// Close saves for the last time.
func (s *Saver) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.saveLocked()
	s.closed = true
}

// Discard removes the file for good.
func (s *Saver) Discard() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	os.Remove(s.Path) // if it stays, it only takes room
}

func (s *Saver) saveLocked() {
	if s.closed || s.Path == "" {
		return
	}
	file, usage := s.file(), s.Ledger.Usage(s.Index.Len())
	now := inode.Option[ledger.Totals]{Value: ledger.Totals{Bytes: usage.Bytes, Files: usage.Files}, Set: usage.Counted}
	changed := s.Index.TakeUnsaved()
	var err error
	switch {
	case s.Clock.Now().Before(s.retryAfter):
		s.dequeue(changed)
	case s.Ledger.IsCounted() && s.needsRewrite(file):
		err = s.rewrite(file, now, changed)
	case len(changed) > 0 || now != s.saved:
		err = s.extend(file, now, changed)
	}
	s.saved = now
	if err != nil {
		s.current, s.retryAfter = false, s.Clock.Now().Add(saveRetry)
		s.Failed(err)
	}
}

// needsRewrite keeps the file to about twice its least size, and leaves half of
// maxRuns for the time after a restart when the index is not yet whole.
func (s *Saver) needsRewrite(file indexFile) bool {
	const fewPages = 64
	return !s.current || s.salt != file.salt || s.laterRuns >= maxRuns/2 || s.laterPages > max(s.firstPages, fewPages)
}

func (s *Saver) rewrite(file indexFile, now inode.Option[ledger.Totals], changed []*index.Node) (err error) {
	s.dequeue(changed)
	all := s.Index.Collect(func(*index.Node) bool { return true })
	s.firstPages, err = file.replace(now, s.entries(all))
	s.current, s.salt, s.laterPages, s.laterRuns = true, file.salt, 0, 0
	return err
}

func (s *Saver) extend(file indexFile, now inode.Option[ledger.Totals], changed []*index.Node) error {
	pages, err := file.append(now, s.entries(changed))
	if err != nil {
		s.dequeue(changed)
	}
	s.laterPages += pages
	s.laterRuns++
	return err
}

// dequeue lets nodes that were taken from the index's queue be queued again.
func (s *Saver) dequeue(nodes []*index.Node) {
	for _, n := range nodes {
		s.Index.EntryToSave(n)
	}
}

// entries sorts nodes, and yields those that still have a name.
func (s *Saver) entries(nodes []*index.Node) iter.Seq[index.Entry] {
	slices.SortFunc(nodes, func(a, b *index.Node) int { return cmp.Compare(a.Ino, b.Ino) })
	return func(yield func(index.Entry) bool) {
		for _, n := range nodes {
			if e, named := s.Index.EntryToSave(n); named && !yield(e) {
				return
			}
		}
	}
}
