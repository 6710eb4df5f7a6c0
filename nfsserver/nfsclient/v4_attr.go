package nfsclient

import (
	"fmt"
	"strconv"
	"time"

	gonfs "github.com/willscott/go-nfs"

	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

// usualAttrs are the attributes that Linux asks for.
var usualAttrs = wire.BitmapOf(
	wire.AttrType, wire.AttrChange, wire.AttrSize, wire.AttrFSID, wire.AttrFileID, wire.AttrMode, wire.AttrNumLinks,
	wire.AttrOwner, wire.AttrOwnerGroup, wire.AttrRawDev, wire.AttrSpaceUsed,
	wire.AttrTimeAccess, wire.AttrTimeMetadata, wire.AttrTimeModify,
)

// A fattr is all that we ever ask about a file.
type fattr struct {
	Attr
	handle  Handle
	maxSize uint64
	space   gonfs.FSStat
}

func (f *fattr) read(d *xdr.Decoder) {
	attrs, _ := wire.ReadBitmap(d)
	d.Uint32() // the length of the values
	for attr := range attrs.All {
		f.readValue(d, attr)
	}
}

func (f *fattr) readValue(d *xdr.Decoder, attr wire.Attr) {
	switch attr {
	case wire.AttrType:
		f.Type = gonfs.FileType(d.Uint32())
	case wire.AttrChange:
		d.Uint64()
	case wire.AttrSize:
		f.Filesize = d.Uint64()
	case wire.AttrFSID:
		major, minor := d.Uint64(), d.Uint64()
		f.FSID = major ^ minor
	case wire.AttrRdattrError:
		d.Uint32()
	case wire.AttrFileHandle:
		f.handle = Handle(d.Opaque(wire.MaxHandle4))
	case wire.AttrFileID:
		f.Fileid = d.Uint64()
	case wire.AttrMode:
		f.FileMode = d.Uint32()
	case wire.AttrNumLinks:
		f.Nlink = d.Uint32()
	case wire.AttrOwner:
		f.UID = readID(d)
	case wire.AttrOwnerGroup:
		f.GID = readID(d)
	case wire.AttrRawDev:
		f.SpecData = [2]uint32{d.Uint32(), d.Uint32()}
	case wire.AttrSpaceUsed:
		f.Used = d.Uint64()
	case wire.AttrTimeAccess:
		f.Atime = readTime(d)
	case wire.AttrTimeMetadata:
		f.Ctime = readTime(d)
	case wire.AttrTimeModify:
		f.Mtime = readTime(d)
	case wire.AttrMaxFileSize:
		f.maxSize = d.Uint64()
	case wire.AttrFilesAvail:
		f.space.AvailableFiles = d.Uint64()
	case wire.AttrFilesFree:
		f.space.FreeFiles = d.Uint64()
	case wire.AttrFilesTotal:
		f.space.TotalFiles = d.Uint64()
	case wire.AttrSpaceAvail:
		f.space.AvailableSize = d.Uint64()
	case wire.AttrSpaceFree:
		f.space.FreeSize = d.Uint64()
	case wire.AttrSpaceTotal:
		f.space.TotalSize = d.Uint64()
	default:
		d.Fail() // it was not asked for
	}
}

// readID reads an owner or a group. One that is not a number counts as nobody.
func readID(d *xdr.Decoder) uint32 {
	id, err := strconv.ParseUint(string(d.Opaque(wire.MaxOpaque)), 10, 32)
	if err != nil {
		return rpc.Nobody
	}
	return uint32(id)
}

func readTime(d *xdr.Decoder) time.Time { return time.Unix(int64(d.Uint64()), int64(d.Uint32())) }

func (s Settings) writeFattr(e *xdr.Encoder) {
	var attrs wire.Bitmap
	var values xdr.Encoder
	if s.Size != nil {
		attrs.Add(wire.AttrSize)
		values.Uint64(*s.Size)
	}
	if s.Mode != nil {
		attrs.Add(wire.AttrMode)
		values.Uint32(*s.Mode)
	}
	for i, id := range []*uint32{s.UID, s.GID} {
		if id != nil {
			attrs.Add([]wire.Attr{wire.AttrOwner, wire.AttrOwnerGroup}[i])
			values.Text(fmt.Sprint(*id))
		}
	}
	if s.Mtime != nil {
		attrs.Add(wire.AttrTimeModifySet)
		values.Uint32(1) // SET_TO_CLIENT_TIME4
		values.Uint64(uint64(s.Mtime.Unix()))
		values.Uint32(uint32(s.Mtime.Nanosecond()))
	}
	attrs.Write(e)
	e.Opaque(values.Buf)
}

func getattr(attrs wire.Bitmap, f *fattr) step { return step{wire.OpGetattr, attrs.Write, f.read} }

func (c version4) GetAttr(h Handle) (Attr, error) {
	var f fattr
	err := c.on(h, getattr(usualAttrs, &f))
	return f.Attr, err
}

func (c version4) SetAttr(h Handle, s Settings) error {
	return c.on(h, step{op: wire.OpSetattr, args: func(e *xdr.Encoder) {
		wire.AnonymousState.Write(e)
		s.writeFattr(e)
	}})
}

func (c version4) Access(h Handle) (granted uint32, err error) {
	err = c.on(h, step{wire.OpAccess, func(e *xdr.Encoder) { e.Uint32(allAccess) }, func(d *xdr.Decoder) {
		_, granted = d.Uint32(), d.Uint32()
	}})
	return granted, err
}

func (c version4) MaxFileSize(h Handle) (uint64, error) {
	var f fattr
	err := c.on(h, getattr(wire.BitmapOf(wire.AttrMaxFileSize), &f))
	return f.maxSize, err
}

func (c version4) FSStat(h Handle) (gonfs.FSStat, error) {
	var f fattr
	err := c.on(h, getattr(wire.BitmapOf(
		wire.AttrFilesAvail, wire.AttrFilesFree, wire.AttrFilesTotal,
		wire.AttrSpaceAvail, wire.AttrSpaceFree, wire.AttrSpaceTotal,
	), &f))
	return f.space, err
}
