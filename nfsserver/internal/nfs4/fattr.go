//go:build linux

package nfs4

import (
	"strconv"

	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/internal/volume"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

// A subject is a file whose attributes are being written.
type subject struct {
	cursor
	lease    uint32
	minor    uint32
	capacity disk.Capacity // only if it was asked for
	maxSize  uint64        // likewise
	failure  wire.Status   // why a listing cannot give the rest
}

var (
	// spaceAttrs are the attributes that can need a volume's count.
	spaceAttrs = wire.BitmapOf(
		wire.AttrFilesAvail, wire.AttrFilesFree, wire.AttrFilesTotal,
		wire.AttrSpaceAvail, wire.AttrSpaceFree, wire.AttrSpaceTotal,
	)
	// exclusiveCreateAttrs can be given to an exclusive create, whose verifier is kept in the times.
	exclusiveCreateAttrs = wire.BitmapOf(wire.AttrSize, wire.AttrMode, wire.AttrOwner, wire.AttrOwnerGroup)
	writeOnly            = wire.BitmapOf(wire.AttrTimeAccessSet, wire.AttrTimeModifySet)
	writable             = exclusiveCreateAttrs.Or(writeOnly)

	readableIn41 = spaceAttrs.Or(exclusiveCreateAttrs).Or(wire.BitmapOf(
		wire.AttrSupportedAttrs, wire.AttrType, wire.AttrFHExpireType, wire.AttrChange, wire.AttrLinkSupport,
		wire.AttrSymlinkSupport, wire.AttrNamedAttr, wire.AttrFSID, wire.AttrUniqueHandles, wire.AttrLeaseTime,
		wire.AttrRdattrError, wire.AttrCanSetTime, wire.AttrCaseInsensitive, wire.AttrCasePreserving,
		wire.AttrChownRestricted, wire.AttrFileHandle, wire.AttrFileID, wire.AttrHomogeneous, wire.AttrMaxFileSize,
		wire.AttrMaxLink, wire.AttrMaxName, wire.AttrMaxRead, wire.AttrMaxWrite, wire.AttrNoTrunc, wire.AttrNumLinks,
		wire.AttrRawDev, wire.AttrSpaceUsed, wire.AttrTimeAccess, wire.AttrTimeDelta, wire.AttrTimeMetadata,
		wire.AttrTimeModify, wire.AttrMountedOnFileID, wire.AttrSuppattrExclcreat,
	))
	// readable is by minor version.
	readable = [...]wire.Bitmap{1: readableIn41, 2: readableIn41.Or(wire.BitmapOf(wire.AttrXattrSupport))}
)

func supported(minor uint32) wire.Bitmap { return readable[minor].Or(writeOnly) }

// writeFattr writes a fattr4 of attributes that are all readable.
func (s *subject) writeFattr(e *xdr.Encoder, attrs wire.Bitmap) {
	attrs.Write(e)
	length := e.Reserve()
	s.writeValues(e, attrs)
	e.FillLength(length)
}

func (s *subject) writeValues(e *xdr.Encoder, attrs wire.Bitmap) {
	for attr := range attrs.All {
		s.writeValue(e, attr)
	}
}

// writeValue writes an attribute of the file, or else of its file system.
func (s *subject) writeValue(e *xdr.Encoder, attr wire.Attr) {
	a := &s.attr
	switch attr {
	case wire.AttrType:
		e.Uint32(wire.FileType(a.Mode))
	case wire.AttrChange:
		e.Uint64(a.Version)
	case wire.AttrSize:
		e.Uint64(a.Size)
	case wire.AttrRdattrError:
		e.Uint32(uint32(s.failure))
	case wire.AttrFileHandle:
		s.writeHandle(e)
	case wire.AttrFileID, wire.AttrMountedOnFileID:
		e.Uint64(a.Ino)
	case wire.AttrMode:
		e.Uint32(a.Mode & 0o7777)
	case wire.AttrNumLinks:
		e.Uint32(a.Nlink)
	case wire.AttrOwner:
		writeID(e, a.UID)
	case wire.AttrOwnerGroup:
		writeID(e, a.GID)
	case wire.AttrRawDev:
		e.Uint32s(a.Major, a.Minor)
	case wire.AttrSpaceUsed:
		e.Uint64(a.Used)
	case wire.AttrTimeAccess:
		writeTime(e, a.Atime)
	case wire.AttrTimeMetadata:
		writeTime(e, a.Ctime)
	case wire.AttrTimeModify:
		writeTime(e, a.Mtime)
	default:
		s.writeFileSystemValue(e, attr)
	}
}

func (s *subject) writeFileSystemValue(e *xdr.Encoder, attr wire.Attr) {
	switch attr {
	case wire.AttrFSID:
		var major uint64
		if s.export != nil {
			major = s.export.FSID
		}
		e.Uint64(major)
		e.Uint64(0)
	case wire.AttrSupportedAttrs:
		supported(s.minor).Write(e)
	case wire.AttrSuppattrExclcreat:
		exclusiveCreateAttrs.Write(e)
	case wire.AttrFHExpireType:
		e.Uint32(0) // FH4_PERSISTENT
	case wire.AttrLinkSupport, wire.AttrSymlinkSupport, wire.AttrUniqueHandles, wire.AttrCanSetTime,
		wire.AttrCasePreserving, wire.AttrChownRestricted, wire.AttrHomogeneous, wire.AttrNoTrunc:
		e.Bool(true)
	case wire.AttrNamedAttr, wire.AttrCaseInsensitive:
		e.Bool(false)
	case wire.AttrXattrSupport:
		e.Bool(s.export != nil && s.export.Volume.HasXattrs())
	case wire.AttrLeaseTime:
		e.Uint32(s.lease)
	case wire.AttrTimeDelta:
		writeTime(e, inode.Time{Nsec: 1})
	case wire.AttrMaxFileSize:
		e.Uint64(s.maxSize)
	case wire.AttrMaxLink:
		e.Uint32(volume.MaxLinks)
	case wire.AttrMaxName:
		e.Uint32(inode.MaxName)
	case wire.AttrMaxRead, wire.AttrMaxWrite:
		e.Uint64(rpc.MaxPayload)
	case wire.AttrFilesAvail, wire.AttrFilesFree:
		e.Uint64(s.capacity.FreeFiles)
	case wire.AttrFilesTotal:
		e.Uint64(s.capacity.Files)
	case wire.AttrSpaceAvail:
		e.Uint64(s.capacity.AvailableBytes)
	case wire.AttrSpaceFree:
		e.Uint64(s.capacity.FreeBytes)
	case wire.AttrSpaceTotal:
		e.Uint64(s.capacity.Bytes)
	}
}

// writeID writes an owner as a decimal number, which Linux takes without an id mapper.
func writeID(e *xdr.Encoder, id uint32) {
	var digits [10]byte
	e.Opaque(strconv.AppendUint(digits[:0], uint64(id), 10))
}

func writeTime(e *xdr.Encoder, t inode.Time) {
	e.Uint64(uint64(t.Sec))
	e.Uint32(t.Nsec)
}

// writeChangeInfo writes a change_info4.
func writeChangeInfo(e *xdr.Encoder, c *inode.Change) {
	e.Bool(c.Before.Known() && c.After.Known())
	e.Uint64(c.Before.Version)
	e.Uint64(c.After.Version)
}
