//go:build linux

package indexfile

import (
	"bufio"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"iter"
	"math"
	"os"
	"path/filepath"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/index"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/ledger"
	"github.com/nestfs/nestfs/nfsserver/statefile"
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

// A Reader is the stored index, open.
type Reader struct {
	file  *os.File
	salt  uint32
	pages int64
	page  page // the last that was read
}

func (f indexFile) open(flags int) (*Reader, error) {
	file, err := os.OpenFile(f.path, flags, 0o600)
	if err != nil {
		return nil, err
	}
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		file.Close()
		return nil, err
	}
	return &Reader{file: file, salt: f.salt, pages: size / pageSize}, nil
}

// Close closes the file.
func (r *Reader) Close() error { return r.file.Close() }

// read reports whether a page can be used.
func (r *Reader) read(number int64) (pageHeader, bool) {
	if _, err := r.file.ReadAt(r.page[:], number*pageSize); err != nil {
		return pageHeader{}, false
	}
	h, ok := r.page.header()
	return h, ok && h.salt == r.salt && int64(h.runStart) <= number
}

// runs yields the number and header of each run's last good page, latest first.
func (r *Reader) runs(yield func(int64, pageHeader) bool) {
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

// Find returns the latest entry for an inode number.
func (r *Reader) Find(ino uint64) (index.Entry, bool) {
	for last, h := range r.runs {
		if e, found := r.searchRun(int64(h.runStart), last, ino); found {
			return e, true
		}
	}
	return index.Entry{}, false
}

func (r *Reader) searchRun(first, last int64, ino uint64) (index.Entry, bool) {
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
	return index.Entry{}, false
}

// totals returns the use that was stored last.
func (f indexFile) totals() inode.Option[ledger.Totals] {
	r, err := f.open(os.O_RDONLY)
	if err != nil {
		return inode.Option[ledger.Totals]{}
	}
	defer r.Close()
	for _, h := range r.runs {
		return h.totals
	}
	return inode.Option[ledger.Totals]{}
}

// append adds a run, and returns how many pages it took.
func (f indexFile) append(t inode.Option[ledger.Totals], entries iter.Seq[index.Entry]) (pages int64, err error) {
	if err := f.makeDir(); err != nil {
		return 0, err
	}
	r, err := f.open(os.O_RDWR | os.O_CREATE)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, r.Close()) }()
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
func (f indexFile) replace(t inode.Option[ledger.Totals], entries iter.Seq[index.Entry]) (pages int64, err error) {
	if err := f.makeDir(); err != nil {
		return 0, err
	}
	err = statefile.Replace(f.path, statefile.Cache, func(w io.Writer) (err error) {
		pages, err = writeRun(w, pageHeader{salt: f.salt, totals: t}, entries)
		return err
	})
	return pages, err
}

// makeDir makes no parents, which would bring back a data directory that was moved away.
func (f indexFile) makeDir() error {
	if err := os.Mkdir(filepath.Dir(f.path), 0o700); !errors.Is(err, os.ErrExist) {
		return err
	}
	return nil
}

// writeRun writes at least one page, so that the totals are always there.
func writeRun(to io.Writer, h pageHeader, entries iter.Seq[index.Entry]) (pages int64, err error) {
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

// A page of the stored index stands alone, so damage costs only the pages that
// it touches. All numbers are big-endian.
//
//	 0  CRC-32C of the rest of the page
//	 4  "nidx"
//	 8  format version
//	12  the salt of the volume's root
//	16  the number of the first page of this page's run
//	20  how many runs come before that one
//	24  the volume's use in bytes, or all ones if that is not known
//	32  the volume's use in files
//	40  entries, and then zeros
//
// An entry is a name's length in one byte, the name, and then as uvarints the
// file's inode number and its directory's. The root's number is 0.
const (
	pageSize       = 4096
	pageHeaderSize = 40
	pageMagic      = "nidx"
	pageFormat     = 1
	maxEntrySize   = 1 + inode.MaxName + 2*binary.MaxVarintLen64
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

type pageHeader struct {
	salt                 uint32
	runStart, runsBefore uint32
	totals               inode.Option[ledger.Totals]
}

type page [pageSize]byte

// seal fills the page with entries from appendEntry, which must fit.
func (p *page) seal(h pageHeader, entries []byte) {
	be := binary.BigEndian
	copy(p[4:], pageMagic)
	be.PutUint32(p[8:], pageFormat)
	be.PutUint32(p[12:], h.salt)
	be.PutUint32(p[16:], h.runStart)
	be.PutUint32(p[20:], h.runsBefore)
	be.PutUint64(p[24:], math.MaxUint64)
	if h.totals.Set {
		be.PutUint64(p[24:], uint64(h.totals.Value.Bytes))
	}
	be.PutUint64(p[32:], uint64(h.totals.Value.Files))
	n := copy(p[pageHeaderSize:], entries)
	clear(p[pageHeaderSize+n:])
	be.PutUint32(p[0:], crc32.Checksum(p[4:], castagnoli))
}

func appendEntry(buf []byte, e index.Entry) []byte {
	buf = append(buf, byte(len(e.Name)))
	buf = append(buf, e.Name...)
	buf = binary.AppendUvarint(buf, e.Ino)
	return binary.AppendUvarint(buf, e.Parent)
}

// header reports false for a page that is damaged or in another format.
func (p *page) header() (pageHeader, bool) {
	be := binary.BigEndian
	h := pageHeader{salt: be.Uint32(p[12:]), runStart: be.Uint32(p[16:]), runsBefore: be.Uint32(p[20:])}
	if bytes, files := be.Uint64(p[24:]), be.Uint64(p[32:]); bytes <= 1<<62 && files <= 1<<62 {
		h.totals = inode.Some(ledger.Totals{Bytes: int64(bytes), Files: int64(files)})
	}
	intact := be.Uint32(p[0:]) == crc32.Checksum(p[4:], castagnoli)
	ours := string(p[4:8]) == pageMagic && be.Uint32(p[8:]) == pageFormat
	return h, intact && ours
}

// search looks for an inode number among the entries, which are in order. If it
// is not there, later says whether it would come after them all. A name that
// could lead out of its directory is never returned.
func (p *page) search(ino uint64) (e index.Entry, found, later bool) {
	for rest := p[pageHeaderSize:]; len(rest) > 0 && rest[0] != 0; {
		end := 1 + int(rest[0])
		if end > len(rest) {
			break
		}
		entryIno, n := binary.Uvarint(rest[end:])
		if n <= 0 {
			break
		}
		parent, m := binary.Uvarint(rest[end+n:])
		if m <= 0 || entryIno > ino {
			return index.Entry{}, false, false
		}
		if entryIno == ino {
			e = index.Entry{Ino: ino, Parent: parent, Name: string(rest[1:end])}
			return e, inode.CheckName(e.Name) == nil && !inode.IsDot(e.Name), false
		}
		rest = rest[end+n+m:]
	}
	return index.Entry{}, false, true
}
