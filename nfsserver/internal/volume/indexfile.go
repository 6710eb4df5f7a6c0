//go:build linux

package volume

import (
	"bufio"
	"errors"
	"io"
	"iter"
	"os"
	"path/filepath"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

// maxRuns bounds a search of the stored index.
const maxRuns = 256

var errTooManyRuns = errors.New("the stored index has too many parts")

// An indexFile is the stored index: a sequence of runs, each a sequence of pages
// whose entries are in order of inode number. A later run overrides an earlier
// one. It is searched where it lies, so a restart loads nothing, and it is
// never synced, as it is only a cache. Writers take turns; readers need no lock.
type indexFile struct {
	path string // "" if there is none
	salt uint32 // pages with another are of another tree
}

// An indexReader is an open indexFile.
type indexReader struct {
	file  *os.File
	salt  uint32
	pages int64
	page  page // the last that was read
}

func (f indexFile) open(flags int) (*indexReader, error) {
	file, err := os.OpenFile(f.path, flags, 0o600)
	if err != nil {
		return nil, err
	}
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		file.Close()
		return nil, err
	}
	return &indexReader{file: file, salt: f.salt, pages: size / pageSize}, nil
}

func (r *indexReader) close() error { return r.file.Close() }

// read reports whether a page can be used.
func (r *indexReader) read(number int64) (pageHeader, bool) {
	if _, err := r.file.ReadAt(r.page[:], number*pageSize); err != nil {
		return pageHeader{}, false
	}
	h, ok := r.page.header()
	return h, ok && h.salt == r.salt && int64(h.runStart) <= number
}

// runs yields the number and header of each run's last good page, latest first.
func (r *indexReader) runs(yield func(int64, pageHeader) bool) {
	last := r.pages - 1
	for tries := 0; last >= 0 && tries < maxRuns; tries++ {
		if h, ok := r.read(last); ok {
			if !yield(last, h) {
				return
			}
			last = int64(h.runStart)
		}
		last--
	}
}

// find returns the latest entry for an inode number.
func (r *indexReader) find(ino uint64) (storedEntry, bool) {
	for last, h := range r.runs {
		if e, found := r.searchRun(int64(h.runStart), last, ino); found {
			return e, true
		}
	}
	return storedEntry{}, false
}

func (r *indexReader) searchRun(first, last int64, ino uint64) (storedEntry, bool) {
	for first <= last {
		middle := (first + last) / 2
		if _, ok := r.read(middle); !ok {
			break
		}
		e, found, later := r.page.search(ino)
		switch {
		case found:
			return e, true
		case later:
			first = middle + 1
		default:
			last = middle - 1
		}
	}
	return storedEntry{}, false
}

// totals returns the use that was stored last.
func (f indexFile) totals() inode.Option[totals] {
	r, err := f.open(os.O_RDONLY)
	if err != nil {
		return inode.Option[totals]{}
	}
	defer r.close()
	for _, h := range r.runs {
		return h.totals
	}
	return inode.Option[totals]{}
}

// append adds a run, and returns how many pages it took.
func (f indexFile) append(t inode.Option[totals], entries iter.Seq[storedEntry]) (pages int64, err error) {
	// Making the parents too would bring back a data directory that was moved away.
	if err := os.Mkdir(filepath.Dir(f.path), 0o700); err != nil && !errors.Is(err, os.ErrExist) {
		return 0, err
	}
	r, err := f.open(os.O_RDWR | os.O_CREATE)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, r.close()) }()
	h := pageHeader{salt: f.salt, runStart: uint32(r.pages), totals: t}
	for _, previous := range r.runs {
		h.runsBefore = previous.runsBefore + 1
		break
	}
	if h.runsBefore >= maxRuns {
		return 0, errTooManyRuns
	}
	return writeRun(io.NewOffsetWriter(r.file, r.pages*pageSize), h, entries)
}

// replace makes the file one run, and returns how many pages it took.
func (f indexFile) replace(t inode.Option[totals], entries iter.Seq[storedEntry]) (pages int64, err error) {
	next := indexFile{f.path + ".new", f.salt}
	os.Remove(next.path) // a crash may have left it
	pages, err = next.append(t, entries)
	if err == nil {
		err = os.Rename(next.path, f.path)
	}
	if err != nil {
		os.Remove(next.path)
	}
	return pages, err
}

// writeRun writes at least one page, so that the totals are always there.
func writeRun(to io.Writer, h pageHeader, entries iter.Seq[storedEntry]) (pages int64, err error) {
	w := bufio.NewWriterSize(to, 16*pageSize)
	var p page
	writePage := func(encoded []byte) {
		p.seal(h, encoded)
		_, _ = w.Write(p[:]) // Flush returns the first error
		pages++
	}
	encoded := make([]byte, 0, pageSize+maxEntrySize)
	for e := range entries {
		before := len(encoded)
		encoded = appendEntry(encoded, e)
		if len(encoded) > pageSize-pageHeaderSize {
			writePage(encoded[:before])
			encoded = appendEntry(encoded[:0], e)
		}
	}
	writePage(encoded)
	return pages, w.Flush()
}
