//go:build linux

package volume

import (
	"encoding/binary"
	"hash/crc32"
	"math"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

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

// A storedEntry says where a file was when the index was stored.
type storedEntry struct {
	ino, parent uint64
	name        string
}

type pageHeader struct {
	salt                 uint32
	runStart, runsBefore uint32
	totals               inode.Option[totals]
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
		be.PutUint64(p[24:], uint64(h.totals.Value.bytes))
	}
	be.PutUint64(p[32:], uint64(h.totals.Value.files))
	n := copy(p[pageHeaderSize:], entries)
	clear(p[pageHeaderSize+n:])
	be.PutUint32(p[0:], crc32.Checksum(p[4:], castagnoli))
}

func appendEntry(buf []byte, e storedEntry) []byte {
	buf = append(buf, byte(len(e.name)))
	buf = append(buf, e.name...)
	buf = binary.AppendUvarint(buf, e.ino)
	return binary.AppendUvarint(buf, e.parent)
}

// header reports false for a page that is damaged or in another format.
func (p *page) header() (pageHeader, bool) {
	be := binary.BigEndian
	h := pageHeader{salt: be.Uint32(p[12:]), runStart: be.Uint32(p[16:]), runsBefore: be.Uint32(p[20:])}
	if bytes, files := be.Uint64(p[24:]), be.Uint64(p[32:]); bytes <= 1<<62 && files <= 1<<62 {
		h.totals = inode.Some(totals{int64(bytes), int64(files)})
	}
	intact := be.Uint32(p[0:]) == crc32.Checksum(p[4:], castagnoli)
	ours := string(p[4:8]) == pageMagic && be.Uint32(p[8:]) == pageFormat
	return h, intact && ours
}

// search looks for an inode number among the entries, which are in order. If it
// is not there, later says whether it would come after them all. A name that
// could lead out of its directory is never returned.
func (p *page) search(ino uint64) (e storedEntry, found, later bool) {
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
			return storedEntry{}, false, false
		}
		if entryIno == ino {
			e = storedEntry{ino, parent, string(rest[1:end])}
			return e, inode.CheckName(e.name) == nil && !inode.IsDot(e.name), false
		}
		rest = rest[end+n+m:]
	}
	return storedEntry{}, false, true
}
