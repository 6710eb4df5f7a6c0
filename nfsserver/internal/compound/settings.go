package compound

import (
	"strconv"
	"time"

	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

// Settings are attributes to set. A nil field is left alone.
type Settings struct {
	Mode, UID, GID *uint32
	Size           *uint64
	// Version 3 sets the nearest time that it has.
	Atime, Mtime *time.Time
	// These take a time from the server's clock instead, which anyone who may write the file can ask for.
	AtimeNow, MtimeNow bool
}

// SetAttr changes the current file. The state id counts only for its size.
func SetAttr(id wire.StateID, s Settings) Step {
	return Step{op: wire.OpSetattr, args: func(e *xdr.Encoder) {
		id.Write(e)
		s.write(e)
	}, results: func(d *xdr.Decoder) { wire.ReadBitmap(d) }}
}

// write writes a fattr4, whose values go in the order of their numbers.
func (s Settings) write(e *xdr.Encoder) {
	var attrs wire.Bitmap
	var values xdr.Encoder
	addID := func(attr wire.Attr, id *uint32) {
		if id != nil {
			attrs.Add(attr)
			values.Text(strconv.FormatUint(uint64(*id), 10))
		}
	}
	addTime := func(attr wire.Attr, t *time.Time, now bool) {
		if t == nil && !now {
			return
		}
		attrs.Add(attr)
		values.Bool(!now)
		if !now {
			values.Uint64(uint64(t.Unix()))
			values.Uint32(uint32(t.Nanosecond()))
		}
	}
	if s.Size != nil {
		attrs.Add(wire.AttrSize)
		values.Uint64(*s.Size)
	}
	if s.Mode != nil {
		attrs.Add(wire.AttrMode)
		values.Uint32(*s.Mode)
	}
	addID(wire.AttrOwner, s.UID)
	addID(wire.AttrOwnerGroup, s.GID)
	addTime(wire.AttrTimeAccessSet, s.Atime, s.AtimeNow)
	addTime(wire.AttrTimeModifySet, s.Mtime, s.MtimeNow)
	attrs.Write(e)
	e.Opaque(values.Buf)
}
