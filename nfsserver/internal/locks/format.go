//go:build linux

package locks

import (
	"hash/crc32"
	"net/netip"

	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

// The journal is XDR: the magic and a format version, and then records, each as
// opaque data followed by its CRC-32. Zeros follow, as room for more.
const (
	journalMagic  = "nestlock"
	journalFormat = 4
	// These are the first formats that have machines, and that give a lock's volume.
	formatWithMachines, formatWithVolumes = 3, 4
	// MaxOwnerName bounds Owner.Name.
	MaxOwnerName = 64
	// MaxClientName bounds Owner.Client. A kernel's host name has 64 bytes.
	MaxClientName = 255
	maxRecord     = 512
)

// The kinds of record.
const kindClear, kindSet, kindSighting = 0, 1, 2

// A record is a change or a sighting.
type record interface{ encode(*xdr.Encoder) }

// A change gives a range to an owner, or takes it away.
type change struct {
	file   File
	lock   Lock
	set    bool // or else clear
	volume VolumeID
}

func (c change) encode(e *xdr.Encoder) {
	kind := uint32(kindClear)
	if c.set {
		kind = kindSet
	}
	e.Uint32(kind)
	e.Fixed(c.file.Export[:])
	e.Uint64(c.file.Ref.Ino)
	e.Uint32(c.file.Ref.Gen)
	encodeOwner(e, c.lock.Owner)
	e.Uint64(c.lock.First)
	e.Uint64(c.lock.Last)
	e.Bool(c.lock.Exclusive)
	e.Uint64(uint64(c.lock.Asked))
	e.Uint64(uint64(c.volume))
}

func (s sighting) encode(e *xdr.Encoder) {
	e.Uint32(kindSighting)
	encodeOwner(e, s.machine)
	e.Opaque(s.address.AsSlice())
	e.Uint32(s.xid)
	e.Bool(s.counts)
}

func encodeOwner(e *xdr.Encoder, o Owner) {
	e.Text(o.Client)
	e.Uint32(o.SVID)
	e.Bool(o.IsLeased())
	if !o.IsLeased() {
		e.Uint64(o.Machine)
		return
	}
	e.Fixed(o.Lease.Client[:])
	e.Uint64(o.Lease.Boot)
	e.Text(o.Name)
}

// appendRecords adds records to data, each with its length and checksum.
func appendRecords(data []byte, records []record) []byte {
	out := xdr.Encoder{Buf: data}
	var body xdr.Encoder
	for _, r := range records {
		body.Buf = body.Buf[:0]
		r.encode(&body)
		out.Opaque(body.Buf)
		out.Uint32(crc32.ChecksumIEEE(body.Buf))
	}
	return out.Buf
}

// encodeJournal returns a journal that holds just these records.
func encodeJournal(records []record) []byte {
	header := xdr.Encoder{Buf: []byte(journalMagic)}
	header.Uint32(journalFormat)
	return appendRecords(header.Buf, records)
}

// decodeRecord reads the record that data begins with. It returns nil unless that is a good one.
func decodeRecord(data []byte, format uint32) (r record, size int) {
	in := xdr.NewDecoder(data)
	body, sum := in.Opaque(maxRecord), in.Uint32()
	if in.Err() != nil || sum != crc32.ChecksumIEEE(body) {
		return nil, 0
	}
	d := xdr.NewDecoder(body)
	if format < formatWithMachines {
		r = decodeOldChange(&d)
	} else if kind := d.Enum(kindSighting); kind == kindSighting {
		r = decodeSighting(&d)
	} else {
		r = decodeChange(&d, kind, format)
	}
	if d.Err() != nil {
		return nil, 0
	}
	return r, len(data) - len(in.Rest())
}

func decodeChange(d *xdr.Decoder, kind, format uint32) change {
	c := change{file: decodeFile(d), lock: decodeLock(d, decodeOwner(d)), set: kind == kindSet}
	if format >= formatWithVolumes {
		c.volume = VolumeID(d.Uint64())
	}
	return c
}

// decodeOldChange reads a record of format 1, or of format 2, which adds the lease of a lock that has one.
func decodeOldChange(d *xdr.Decoder) change {
	c := change{file: decodeFile(d)}
	c.lock = decodeLock(d, Owner{Client: d.Text(MaxClientName), SVID: d.Uint32()})
	c.set = d.Bool()
	if len(d.Rest()) > 0 {
		c.lock.Lease, c.lock.Name = decodeLease(d), d.Text(MaxOwnerName)
	}
	return c
}

func decodeSighting(d *xdr.Decoder) sighting {
	machine := decodeOwner(d)
	address, _ := netip.AddrFromSlice(d.Opaque(16)) // a caller on a Unix socket has none
	return sighting{machine, address, d.Uint32(), d.Bool()}
}

func decodeFile(d *xdr.Decoder) (f File) {
	copy(f.Export[:], d.Fixed(len(f.Export)))
	f.Ref.Ino, f.Ref.Gen = d.Uint64(), d.Uint32()
	return f
}

func decodeOwner(d *xdr.Decoder) Owner {
	o := Owner{Client: d.Text(MaxClientName), SVID: d.Uint32()}
	if isLeased := d.Bool(); isLeased {
		o.Lease, o.Name = decodeLease(d), d.Text(MaxOwnerName)
	} else {
		o.Machine = d.Uint64()
	}
	return o
}

func decodeLease(d *xdr.Decoder) (l Lease) {
	copy(l.Client[:], d.Fixed(len(l.Client)))
	l.Boot = d.Uint64()
	return l
}

func decodeLock(d *xdr.Decoder, o Owner) Lock {
	l := Lock{o, d.Uint64(), d.Uint64(), d.Bool(), int64(d.Uint64())}
	if l.First > l.Last {
		d.Fail()
	}
	return l
}
