package compound

import (
	"strconv"
	"time"

	gonfs "github.com/willscott/go-nfs"

	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

// Attr describes a file. Its Type is 0 if the server did not say.
type Attr struct {
	Type                      gonfs.FileType
	FileMode, Nlink, UID, GID uint32
	Filesize, Used            uint64
	SpecData                  [2]uint32 // a device's major and minor numbers
	FSID, Fileid              uint64
	// In version 3, the times stop at 1970 and at 2106.
	Atime, Mtime, Ctime time.Time
	// Change differs after each change of the file. It is 0 in version 3.
	Change uint64
}

// GetAttr asks about the current file.
func GetAttr(a *Attr) Step {
	return Step{op: wire.OpGetattr, args: usualAttrs.Write, results: func(d *xdr.Decoder) { *a = readFattr(d).Attr }}
}

// MaxFileSize asks for the size of the largest file that the server can hold.
func MaxFileSize(size *uint64) Step {
	return Step{
		op: wire.OpGetattr, args: wire.BitmapOf(wire.AttrMaxFileSize).Write,
		results: func(d *xdr.Decoder) { *size = readFattr(d).maxSize },
	}
}

// FSStat asks for what df would show.
func FSStat(s *gonfs.FSStat) Step {
	return Step{op: wire.OpGetattr, args: wire.BitmapOf(
		wire.AttrFilesAvail, wire.AttrFilesFree, wire.AttrFilesTotal,
		wire.AttrSpaceAvail, wire.AttrSpaceFree, wire.AttrSpaceTotal,
	).Write, results: func(d *xdr.Decoder) { *s = readFattr(d).space }}
}

// Access asks which of some ACCESS bits the caller is granted.
func Access(asked uint32, granted *uint32) Step {
	return Step{
		op: wire.OpAccess, args: func(e *xdr.Encoder) { e.Uint32(asked) },
		results: func(d *xdr.Decoder) { _, *granted = d.Uint32(), d.Uint32() },
	}
}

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

func readFattr(d *xdr.Decoder) (f fattr) {
	attrs, _ := wire.ReadBitmap(d)
	d.Uint32() // the length of the values
	for attr := range attrs.All {
		f.readValue(d, attr)
	}
	return f
}

func (f *fattr) readValue(d *xdr.Decoder, attr wire.Attr) {
	switch attr {
	case wire.AttrType:
		f.Type = gonfs.FileType(d.Uint32())
	case wire.AttrChange:
		f.Change = d.Uint64()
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
