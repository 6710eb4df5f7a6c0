//go:build linux

package nfs3

import (
	"encoding/binary"
	"math"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/export"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
)

// attrSize is the size of a fattr3.
const attrSize = 84

// wireTime packs an nfstime3, which runs from 1970 to 2106.
func wireTime(t inode.Time) uint64 {
	return uint64(min(max(t.Sec, 0), math.MaxUint32))<<32 | uint64(t.Nsec)
}

// fattr writes a fattr3.
func (r *request) fattr(a *inode.Attr) {
	n := len(r.Reply.Buf)
	r.Reply.Buf = slices.Grow(r.Reply.Buf, attrSize)[:n+attrSize]
	b, be := (*[attrSize]byte)(r.Reply.Buf[n:]), binary.BigEndian
	be.PutUint32(b[0:], wire.FileType(a.Mode))
	be.PutUint32(b[4:], a.Mode&0o7777)
	be.PutUint32(b[8:], a.Nlink)
	uid, gid := r.volume.ShownOwner(a)
	be.PutUint32(b[12:], uid)
	be.PutUint32(b[16:], gid)
	be.PutUint64(b[20:], a.Size)
	be.PutUint64(b[28:], a.Used)
	be.PutUint32(b[36:], a.Major)
	be.PutUint32(b[40:], a.Minor)
	be.PutUint64(b[44:], r.export.FSID)
	be.PutUint64(b[52:], a.Ino)
	be.PutUint64(b[60:], wireTime(a.Atime))
	be.PutUint64(b[68:], wireTime(a.Mtime))
	be.PutUint64(b[76:], wireTime(a.Ctime))
}

// postOpAttr writes a post_op_attr.
func (r *request) postOpAttr(a *inode.Attr) {
	r.Reply.Bool(a.Known())
	if a.Known() {
		r.fattr(a)
	}
}

// wccData writes a wcc_data.
func (r *request) wccData(c *inode.Change) {
	r.Reply.Bool(c.Before.Known())
	if c.Before.Known() {
		r.Reply.Uint64(c.Before.Size)
		r.Reply.Uint64(wireTime(c.Before.Mtime))
		r.Reply.Uint64(wireTime(c.Before.Ctime))
	}
	r.postOpAttr(&c.After)
}

// handle writes an nfs_fh3.
func (r *request) handle(ref inode.Ref) {
	h := r.export.Handle(ref)
	r.Reply.Opaque(h[:])
}

// sattr reads a sattr3.
func (r *request) sattr() (s inode.Settings) {
	for _, field := range [...]*inode.Option[uint32]{&s.Mode, &s.UID, &s.GID} {
		if r.Args.Bool() {
			*field = inode.Some(r.Args.Uint32())
		}
	}
	if r.Args.Bool() {
		s.Size = inode.Some(r.Args.Uint64())
	}
	const serverTime, clientTime = 1, 2
	for _, field := range [...]*inode.Option[inode.Time]{&s.Atime, &s.Mtime} {
		switch r.Args.Enum(clientTime) {
		case serverTime:
			*field = inode.Some(inode.Now)
		case clientTime:
			*field = inode.Some(inode.Time{Sec: int64(r.Args.Uint32()), Nsec: r.Args.Enum(1e9 - 1)})
		}
	}
	return s
}

// secondDirop reads the diropargs3 that LINK and RENAME end with, and checks
// all the arguments.
func (r *request) secondDirop() (inode.Ref, string, error) {
	handle, name := r.Args.Opaque(wire.MaxHandle3), r.Args.Text(wire.MaxText)
	if err := r.Args.Err(); err != nil {
		return inode.Root, "", err
	}
	id, ref, err := export.Parse(handle)
	if err == nil && id != r.export.ID {
		err = unix.EXDEV
	}
	return ref, name, err
}
