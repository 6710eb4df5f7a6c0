//go:build linux

package locks

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/nestfs/nestfs/nfsserver/statefile"
)

const (
	// minGrowth is how many records a journal gains, at the least, between rewrites.
	// As many again can be added during one.
	minGrowth = 16 << 10
	// repairPeriod is how often a journal that differs from the table is tried again.
	repairPeriod = time.Second
	// logPeriod is the least time between two log lines about one kind of failure.
	logPeriod = time.Minute
)

var errClosed = errors.New("the lock journal is closed")

// A journal follows a table on disk. Only add may be called under the table's lock.
type journal struct {
	path     string
	log      *slog.Logger
	snapshot func() []record // what a rewrite records
	syncFile func(*os.File) error

	mu sync.Mutex
	// file is nil when what is on disk cannot be added to, and must be rewritten.
	file    *journalFile
	failure error // why
	closed  bool

	records   int // in the file
	rewriteAt int
	// How far it has been written, and how far it is safely on disk.
	added, synced position
	// Times that the file came to differ from the table, and how many of them a
	// rewrite has put right.
	mismatches, repaired uint64
	mismatchLog          rate.Sometimes
	repairTimer          *time.Timer // nil unless a repair is pending

	// One sync or rewrite runs at a time, with mu unlocked.
	busy bool
	idle sync.Cond
	tail *addedRecords // during a rewrite, what has been added since it began
}

// A position counts the additions to a journal since the start.
type position uint64

type addedRecords struct {
	data  []byte
	count int
}

// openJournal returns the journal at path, and what it holds. One that is damaged,
// or of an old format, is left as it is until a lock changes. So a start that
// fails destroys no evidence, and the next one reports the damage again.
func openJournal(path string, log *slog.Logger, snapshot func() []record) (*journal, contents, error) {
	j := &journal{path: path, log: log, snapshot: snapshot, syncFile: syncData}
	j.idle.L = &j.mu
	j.mismatchLog.Interval = logPeriod
	data, err := statefile.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return j, contents{}, nil
	}
	if err != nil {
		return nil, contents{}, err
	}
	found, err := replay(data)
	if err != nil {
		return nil, contents{}, fmt.Errorf("read %s: %w", path, err)
	}
	j.records, j.rewriteAt = found.records, rewriteThreshold(found.table.count+found.machines.count)
	switch {
	case found.damaged > 0:
		log.Error("the lock journal is damaged, so a lock or an unlock may be lost; "+
			"its other records are kept, and `nestfs locks` lists the result",
			"path", path, "bytes", found.damaged+found.torn, "locks", found.table.count)
	case found.torn > 0:
		log.Warn("the lock journal's last record is incomplete, as after a power cut; its other records are kept",
			"path", path, "bytes", found.torn, "locks", found.table.count)
	case found.format == journalFormat:
		// Adding needs less room than rewriting, and the disk may be full.
		j.file, j.failure = reopenFile(path, found.end, len(data))
	}
	return j, found, nil
}

// rewriteThreshold keeps the cost of rewrites in proportion to the changes, and
// the largest journal within what statefile reads.
func rewriteThreshold(needed int) int { return needed + needed/4 + minGrowth }

// prepare rewrites the journal if it cannot be added to, or has grown too long.
// If that fails, add says why.
func (j *journal) prepare() {
	j.mu.Lock()
	defer j.mu.Unlock()
	for j.file == nil || j.records > j.rewriteAt {
		switch {
		case j.tail != nil && j.file != nil && j.tail.count < minGrowth:
			return // another caller is rewriting it, and there is no need to wait
		case j.busy:
			j.idle.Wait()
		default:
			if err := j.rewrite(); err != nil {
				j.dropFile(err)
			}
			return
		}
	}
}

// add writes records to the file, and returns how far it must be synced to keep them.
func (j *journal) add(records ...record) (position, error) {
	data := appendRecords(nil, records)
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.file == nil {
		return 0, cmp.Or(j.failure, errClosed)
	}
	if err := j.file.append(data); err != nil {
		j.dropFile(err)
		return 0, err
	}
	j.added++
	j.records += len(records)
	if j.tail != nil {
		j.tail.data = append(j.tail.data, data...)
		j.tail.count += len(records)
	}
	return j.added, nil
}

// sync returns once the journal is safely on disk as far as target.
func (j *journal) sync(target position) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	var err error
	for j.synced < target && err == nil {
		switch {
		case j.busy:
			j.idle.Wait()
		case j.file == nil:
			err = j.rewrite()
		default:
			err = j.syncAdded()
		}
	}
	return err
}

func (j *journal) syncAdded() error {
	file, added := j.file, j.added
	j.beginWork()
	defer j.endWork()
	if err := j.unlocked(func() error { return j.syncFile(file.File) }); err != nil {
		j.dropFile(err) // after a failed sync, a second one proves nothing
		return err
	}
	j.synced = added
	return nil
}

// rewrite replaces the file with a snapshot of the table. Changes go on
// meanwhile, to the old file, and are then repeated in the new one. Repeating
// one that the snapshot already has does no harm.
func (j *journal) rewrite() error {
	if j.closed {
		return errClosed
	}
	added, mismatches := j.added, j.mismatches
	j.beginWork()
	defer j.endWork()
	j.tail = &addedRecords{}
	defer func() { j.tail = nil }()

	var records []record
	var next *journalFile
	err := j.unlocked(func() (err error) {
		records = j.snapshot()
		next, err = j.create(encodeJournal(records))
		return err
	})
	if err != nil {
		return err
	}
	if err := j.install(next); err != nil {
		return err
	}
	j.records, j.rewriteAt = len(records)+j.tail.count, rewriteThreshold(len(records))
	if err := j.unlocked(func() error { return statefile.SyncDir(filepath.Dir(j.path)) }); err != nil {
		j.dropFile(err)
		return err
	}
	j.synced, j.repaired = added, mismatches
	return nil
}

// create writes and syncs the file that is to replace the journal.
func (j *journal) create(data []byte) (*journalFile, error) {
	f, err := os.OpenFile(j.path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	next := &journalFile{File: f}
	err = next.append(data)
	if err == nil {
		err = j.syncFile(f)
	}
	if err != nil {
		next.discard()
		return nil, err
	}
	return next, nil
}

// install completes the new file and puts it in the old one's place.
func (j *journal) install(next *journalFile) error {
	err := next.append(j.tail.data)
	if err == nil {
		err = os.Rename(next.Name(), j.path)
	}
	if err != nil {
		next.discard()
		return err
	}
	j.dropFile(nil)
	j.file = next
	return nil
}

func (j *journal) beginWork() { j.busy = true }

func (j *journal) endWork() {
	j.busy = false
	j.idle.Broadcast()
}

func (j *journal) unlocked(work func() error) error {
	j.mu.Unlock()
	defer j.mu.Lock()
	return work()
}

func (j *journal) dropFile(cause error) {
	if j.file != nil {
		j.file.Close()
	}
	j.file, j.failure = nil, cause
}

// repairLater notes that the file has a lock which the table lacks.
func (j *journal) repairLater(cause error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.mismatchLog.Do(func() {
		j.log.Error("cannot record that a lock is free; until the disk recovers, a crash would bring it back",
			"error", cause)
	})
	j.mismatches++
	if j.repairTimer == nil {
		j.repairTimer = time.AfterFunc(repairPeriod, j.repair)
	}
}

func (j *journal) repair() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.busy && j.repaired < j.mismatches {
		_ = j.rewrite() // the failure has been logged
	}
	if j.closed || j.repaired == j.mismatches {
		j.repairTimer = nil
	} else {
		j.repairTimer.Reset(repairPeriod)
	}
}

// close makes the file agree with the table, durably.
func (j *journal) close() (err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for j.busy {
		j.idle.Wait()
	}
	if j.closed {
		return nil
	}
	switch {
	case j.repaired < j.mismatches, j.synced < j.added && j.file == nil:
		err = j.rewrite()
	case j.synced < j.added:
		err = j.syncAdded()
	}
	j.closed = true
	j.dropFile(errClosed)
	return err
}
