//go:build linux

package nfs4

import (
	"cmp"
	"strconv"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

// maxValues bounds the values of a fattr4 that is read. An ACL, which we refuse, can be as long.
const maxValues = 64 << 10

// readSettings reads a fattr4 of attributes to set, and returns which they are.
func (c *compound) readSettings() (s inode.Settings, attrs wire.Bitmap, err error) {
	attrs, more := wire.ReadBitmap(&c.Args)
	values := xdr.NewDecoder(c.Args.Opaque(maxValues))
	if more || !attrs.Without(supported(c.minor)).IsEmpty() {
		return s, attrs, wire.ErrAttrNotSupp
	}
	if !attrs.Without(writable).IsEmpty() {
		return s, attrs, wire.ErrInval
	}
	for attr := range attrs.All {
		err = cmp.Or(err, readSetting(&values, attr, &s))
	}
	if values.Err() != nil || len(values.Rest()) > 0 {
		err = wire.ErrBadXDR
	}
	return s, attrs, err
}

func readSetting(d *xdr.Decoder, attr wire.Attr, s *inode.Settings) (err error) {
	switch attr {
	case wire.AttrSize:
		s.Size = inode.Some(d.Uint64())
	case wire.AttrMode:
		s.Mode = inode.Some(d.Uint32())
	case wire.AttrOwner:
		s.UID, err = readID(d)
	case wire.AttrOwnerGroup:
		s.GID, err = readID(d)
	case wire.AttrTimeAccessSet:
		s.Atime, err = readTimeToSet(d)
	case wire.AttrTimeModifySet:
		s.Mtime, err = readTimeToSet(d)
	}
	return err
}

// readID refuses a name, since we have no users but numbers.
func readID(d *xdr.Decoder) (inode.Option[uint32], error) {
	id, err := strconv.ParseUint(d.Text(wire.MaxOpaque), 10, 32)
	if err != nil {
		return inode.Option[uint32]{}, wire.ErrBadOwner
	}
	return inode.Some(uint32(id)), nil
}

func readTimeToSet(d *xdr.Decoder) (inode.Option[inode.Time], error) {
	if isGiven := d.Bool(); !isGiven {
		return inode.Some(inode.Now), nil
	}
	t := inode.Time{Sec: int64(d.Uint64()), Nsec: d.Uint32()}
	if t.Nsec >= 1e9 {
		return inode.Option[inode.Time]{}, wire.ErrInval
	}
	return inode.Some(t), nil
}

func (c *compound) setattr() error {
	id := wire.ReadStateID(&c.Args)
	settings, attrs, err := c.readSettings()
	if err != nil {
		return err
	}
	v, err := c.enterOnce()
	if err == nil && settings.Size.Set && !c.isRecalled {
		err = c.checkIO(&c.current, id, true)
	}
	if err != nil {
		return err
	}
	change, err := v.SetAttr(c.current.ref, settings, nil)
	c.current.attr = change.After
	attrs.Write(&c.Reply)
	return err
}
