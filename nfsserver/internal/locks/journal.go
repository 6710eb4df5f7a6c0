//go:build linux

package locks

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"

	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
	"github.com/nestfs/nestfs/nfsserver/statefile"
)

// The journal is XDR: the magic and a format version, and then one record for
// each change, as opaque data followed by its CRC-32.
const (
	journalMagic  = "nestlock"
	journalFormat = 1
	// MaxClientName bounds Owner.Client. A kernel's host name has 64 bytes.
	MaxClientName = 255
	maxRecord     = 512
	// slack is how many needless records are put up with before a rewrite.
	slack = 16 << 10
)

// A change is one record.
type change struct {
	file File
	lock Lock
	set  bool // or else clear
}

func (c change) encode(out *xdr.Encoder) {
	var e xdr.Encoder
	e.Buf = append(e.Buf, c.file.Export[:]...)
	e.Uint64(c.file.Ref.Ino)
	e.Uint32(c.file.Ref.Gen)
	e.Text(c.lock.Client)
	e.Uint32(c.lock.SVID)
	e.Uint64(c.lock.First)
	e.Uint64(c.lock.Last)
	e.Bool(c.lock.Exclusive)
	e.Uint64(uint64(c.lock.Asked))
	e.Bool(c.set)
	out.Opaque(e.Buf)
	out.Uint32(crc32.ChecksumIEEE(e.Buf))
}

func decodeChange(in *xdr.Decoder) (c change, ok bool) {
	record := in.Opaque(maxRecord)
	if sum := in.Uint32(); in.Err() != nil || sum != crc32.ChecksumIEEE(record) {
		return c, false
	}
	d := xdr.NewDecoder(record)
	copy(c.file.Export[:], d.Fixed(len(c.file.Export)))
	c.file.Ref.Ino, c.file.Ref.Gen = d.Uint64(), d.Uint32()
	c.lock = Lock{Owner{d.Text(MaxClientName), d.Uint32()}, d.Uint64(), d.Uint64(), d.Bool(), int64(d.Uint64())}
	c.set = d.Bool()
	return c, d.Err() == nil && c.lock.First <= c.lock.Last
}

func (t *table) apply(c change) {
	if c.set {
		t.set(c.file, c.lock)
	} else {
		t.clear(c.file, c.lock)
	}
}

// replay rebuilds a table. It stops at the first bad record, which is the
// tail that a crash tore, and returns how many were good and whether all were.
func replay(data []byte) (t table, records int, whole bool, err error) {
	d := xdr.NewDecoder(data)
	magic, format := d.Fixed(len(journalMagic)), d.Uint32()
	if d.Err() != nil || string(magic) != journalMagic {
		return t, 0, false, errors.New("it is not a lock journal; remove it to start with no locks")
	} else if format > journalFormat {
		return t, 0, false, fmt.Errorf("format %d: %w", format, statefile.ErrNewer)
	}
	for ; len(d.Rest()) > 0; records++ {
		c, ok := decodeChange(&d)
		if !ok {
			return t, records, false, nil
		}
		t.apply(c)
	}
	return t, records, true, nil
}

// A journal follows a table on disk. The caller locks.
type journal struct {
	path string
	// file is nil when what is on disk cannot be added to, and must be rewritten.
	file    *os.File
	records int
	// unsynced says that the table has changed since the last rewrite, and
	// behind that the disk lacks one of those changes altogether.
	unsynced, behind bool
}

// load returns the table that the journal holds.
func (j *journal) load() (table, error) {
	data, err := statefile.Read(j.path)
	if errors.Is(err, fs.ErrNotExist) {
		return table{}, nil
	} else if err != nil {
		return table{}, err
	}
	t, records, whole, err := replay(data)
	if err != nil {
		return t, fmt.Errorf("read %s: %w", j.path, err)
	}
	// Adding needs less room than rewriting, and the disk may be full.
	if j.records = records; whole {
		j.file, _ = os.OpenFile(j.path, os.O_WRONLY|os.O_APPEND, 0) // or else it is rewritten
	}
	return t, nil
}

// add records a change that is about to be made to t.
func (j *journal) add(t *table, c change, sync bool) error {
	if j.file == nil || j.records > 2*t.count+slack {
		if err := j.rewrite(t); err != nil {
			return err
		}
	}
	var e xdr.Encoder
	c.encode(&e)
	_, err := j.file.Write(e.Buf)
	j.unsynced = true
	if j.records++; err == nil && sync {
		err = j.file.Sync()
	}
	if err != nil {
		j.close()
	}
	return err
}

// rewrite replaces the journal with just what t holds.
func (j *journal) rewrite(t *table) (err error) {
	j.close()
	e := xdr.Encoder{Buf: []byte(journalMagic)}
	e.Uint32(journalFormat)
	for f, l := range t.all() {
		change{f, l, true}.encode(&e)
	}
	if err := statefile.Write(j.path, e.Buf); err != nil {
		return err
	}
	j.records, j.unsynced, j.behind = t.count, false, false
	j.file, err = os.OpenFile(j.path, os.O_WRONLY|os.O_APPEND, 0)
	return err
}

func (j *journal) close() {
	if j.file != nil {
		j.file.Close()
		j.file = nil
	}
}
