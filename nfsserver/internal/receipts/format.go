//go:build linux

package receipts

import (
	"hash/crc32"
	"time"

	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

// The file is a header and then capacity places for a record, each of placeSize
// bytes. No place crosses a page, so a kill cannot tear a write. Header and
// records are XDR: a checksum, a length, and the fields in their types' order.
const (
	format    = 1
	placeSize = 512
	fileSize  = (1 + capacity) * placeSize
	noPlace   = -1

	// MaxBody is the room that a record has for an intent or an outcome.
	MaxBody = placeSize - 56
)

type header struct {
	format uint32
	// salt starts each record's checksum, so changing it empties the book.
	salt uint32
	// closed says that every record, and every change that one tells of, is on the disk.
	closed bool
	boot   string // of the machine, when the header was written
}

type state uint32

const (
	blank state = iota
	inDoubt
	done
)

type record struct {
	state state
	Call
	volume  uint64
	written time.Duration // by Book.now
	body    []byte

	place int // is not stored
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// seal returns the bytes of a place that holds what fields writes.
func seal(salt uint32, fields func(*xdr.Encoder)) []byte {
	e := xdr.Encoder{Buf: make([]byte, 0, placeSize)}
	sum, length := e.Reserve(), e.Reserve()
	fields(&e)
	e.FillLength(length)
	e.Fill(sum, crc32.Update(salt, castagnoli, e.Buf[length+4:]))
	return e.Buf
}

// unseal returns the fields in a place. If it is empty or damaged, there are none to read.
func unseal(salt uint32, place []byte) xdr.Decoder {
	d := xdr.NewDecoder(place)
	sum, fields := d.Uint32(), d.Opaque(placeSize)
	if sum != crc32.Update(salt, castagnoli, fields) {
		fields = nil
	}
	return xdr.NewDecoder(fields)
}

func (h *header) encode() []byte {
	return seal(0, func(e *xdr.Encoder) {
		e.Uint32s(h.format, h.salt)
		e.Bool(h.closed)
		e.Text(h.boot)
	})
}

func decodeHeader(place []byte) (h header, ok bool) {
	d := unseal(0, place)
	h = header{format: d.Uint32(), salt: d.Uint32(), closed: d.Bool(), boot: d.Text(placeSize)}
	return h, d.Err() == nil && h.format == format
}

func (r *record) encode(salt uint32) []byte {
	return seal(salt, func(e *xdr.Encoder) {
		e.Uint32(uint32(r.state))
		e.Fixed(r.Key[:])
		e.Uint64(r.Connection)
		e.Uint64(r.volume)
		e.Uint64(uint64(r.written))
		e.Opaque(r.body)
	})
}

func decodeRecord(salt uint32, place []byte) (r record, ok bool) {
	d := unseal(salt, place)
	r.state = state(d.Enum(uint32(done)))
	copy(r.Key[:], d.Fixed(len(r.Key)))
	r.Connection, r.volume, r.written = d.Uint64(), d.Uint64(), time.Duration(d.Uint64())
	r.body = append(r.body, d.Opaque(MaxBody)...)
	return r, d.Err() == nil && r.state != blank
}
