//go:build linux

package volume

import (
	"cmp"
	"iter"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

// saveRetry is the pause after a failure, so that we do not keep filling a disk that is nearly full.
const saveRetry = time.Minute

// An indexSaver keeps a volume's stored index up to date. It appends what has
// changed, and now and then writes the file afresh.
type indexSaver struct {
	volume *Volume
	path   string

	mu     sync.Mutex
	closed bool
	// current says that the file was written afresh for the root with this salt,
	// and has missed nothing since.
	current    bool
	salt       uint32
	saved      inode.Option[totals]
	retryAfter time.Time
	// The size of the file's first run, and what has been appended to it.
	firstPages, laterPages, laterRuns int64
}

// init returns the use that the last process stored, if any.
func (s *indexSaver) init(v *Volume, path string) inode.Option[totals] {
	s.volume, s.path = v, path
	s.saved = s.file().totals()
	return s.saved
}

func (s *indexSaver) file() indexFile { return indexFile{s.path, s.volume.root.id.Load().salt} }

func (s *indexSaver) save() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.saveLocked()
}

// close saves for the last time.
func (s *indexSaver) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.saveLocked()
	s.closed = true
}

// discard removes the file for good.
func (s *indexSaver) discard() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	os.Remove(s.path) // if it stays, it only takes room
}

func (s *indexSaver) saveLocked() {
	if s.closed || s.path == "" {
		return
	}
	v, file := s.volume, s.file()
	usage := v.Usage()
	now := inode.Option[totals]{Value: totals{usage.Bytes, usage.Files}, Set: usage.Counted}
	changed := v.index.takeUnsaved()
	var err error
	switch {
	case v.pool.clock.now().Before(s.retryAfter):
		s.dequeue(changed)
	case v.ledger.isCounted() && s.needsRewrite(file):
		err = s.rewrite(file, now, changed)
	case len(changed) > 0 || now != s.saved:
		err = s.extend(file, now, changed)
	}
	s.saved = now
	if err != nil {
		s.current, s.retryAfter = false, v.pool.clock.now().Add(saveRetry)
		v.pool.failureLog.Do(func() {
			v.log.Warn("cannot store the volume's index; the next start may be slower", "error", err)
		})
	}
}

// needsRewrite keeps the file to about twice its least size, and leaves half of
// maxRuns for the time after a restart when the index is not yet whole.
func (s *indexSaver) needsRewrite(file indexFile) bool {
	const fewPages = 64
	return !s.current || s.salt != file.salt || s.laterRuns >= maxRuns/2 || s.laterPages > max(s.firstPages, fewPages)
}

func (s *indexSaver) rewrite(file indexFile, now inode.Option[totals], changed []*node) (err error) {
	s.dequeue(changed)
	all := s.volume.index.collect(func(*node) bool { return true })
	s.firstPages, err = file.replace(now, s.entries(all))
	s.current, s.salt, s.laterPages, s.laterRuns = true, file.salt, 0, 0
	return err
}

func (s *indexSaver) extend(file indexFile, now inode.Option[totals], changed []*node) error {
	pages, err := file.append(now, s.entries(changed))
	if err != nil {
		s.dequeue(changed)
	}
	s.laterPages += pages
	s.laterRuns++
	return err
}

// dequeue lets nodes that were taken from the index's queue be queued again.
func (s *indexSaver) dequeue(nodes []*node) {
	for _, n := range nodes {
		s.volume.index.entryToSave(n)
	}
}

// entries sorts nodes, and yields those that still have a name.
func (s *indexSaver) entries(nodes []*node) iter.Seq[storedEntry] {
	slices.SortFunc(nodes, func(a, b *node) int { return cmp.Compare(a.ino, b.ino) })
	return func(yield func(storedEntry) bool) {
		for _, n := range nodes {
			if e, named := s.volume.index.entryToSave(n); named && !yield(e) {
				return
			}
		}
	}
}
