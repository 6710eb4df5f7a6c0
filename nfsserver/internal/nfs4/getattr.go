//go:build linux

package nfs4

import (
	"bytes"
	"math"

	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

// subjectFor returns the current file, with what some attributes need beyond its own.
func (c *compound) subjectFor(attrs wire.Bitmap) (s subject, err error) {
	s = subject{cursor: c.current, lease: c.program.Clients.Lease(), minor: c.minor, maxSize: math.MaxInt64}
	if s.export == nil {
		return s, nil
	}
	if attrs.Has(wire.AttrMaxFileSize) {
		s.maxSize = c.volume().MaxFileSize()
	}
	if !attrs.And(spaceAttrs).IsEmpty() {
		s.capacity, err = c.volume().Capacity()
	}
	return s, err
}

// describe is subjectFor, with the file's own attributes too.
func (c *compound) describe(attrs wire.Bitmap) (subject, error) {
	if _, err := c.stat(); err != nil {
		return subject{}, err
	}
	return c.subjectFor(attrs)
}

// readWanted reads the attributes that a client wants. Those that we do not know are left out.
func (c *compound) readWanted() (wire.Bitmap, error) {
	asked, _ := wire.ReadBitmap(&c.Args)
	if !asked.And(writeOnly).IsEmpty() {
		return asked, wire.ErrInval
	}
	return asked.And(readable[c.minor]), nil
}

func (c *compound) getattr() error {
	wanted, err := c.readWanted()
	if err != nil {
		return err
	}
	s, err := c.describe(wanted)
	if err != nil {
		return err
	}
	s.writeFattr(&c.Reply, wanted)
	return nil
}

func (c *compound) verify() error {
	same, err := c.compare()
	if err == nil && !same {
		return wire.ErrNotSame
	}
	return err
}

func (c *compound) nverify() error {
	same, err := c.compare()
	if err == nil && same {
		return wire.ErrSame
	}
	return err
}

// compare reads a fattr4, and reports whether the current file has those values.
func (c *compound) compare() (same bool, err error) {
	attrs, more := wire.ReadBitmap(&c.Args)
	values := c.Args.Opaque(maxValues)
	switch {
	case more || !attrs.Without(supported(c.minor)).IsEmpty():
		return false, wire.ErrAttrNotSupp
	case attrs.Has(wire.AttrRdattrError) || !attrs.And(writeOnly).IsEmpty():
		return false, wire.ErrInval
	}
	s, err := c.describe(attrs)
	if err != nil {
		return false, err
	}
	var ours xdr.Encoder
	s.writeValues(&ours, attrs)
	return bytes.Equal(ours.Buf, values), nil
}
