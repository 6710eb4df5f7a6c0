//go:build linux

package volume

import (
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

// Intents and outcomes are the bodies of receipts. They are stored, as XDR.

// An intentKind says by what sign a change can be known to have happened.
type intentKind uint32

const (
	// nameAppears is a create or a link. The name was proved absent before.
	nameAppears intentKind = iota
	// nameGoes is a removal, or a rename from that name. It was proved present before.
	nameGoes
	// xattrChanges is a change of the extended attribute with that name.
	xattrChanges
	// attrsChange is a SetAttr.
	attrsChange
)

// An intent is a change that is about to be made.
type intent struct {
	kind      intentKind
	file      inode.Ref // the directory, if a name changes
	name      string
	sumBefore uint64         // of xattrChanges
	settings  inode.Settings // of attrsChange
}

// An outcome is what a repeated call is told.
type outcome struct {
	// failed says that the change met an error once it could no longer be taken back.
	failed     bool
	target     inode.Entry
	dirVersion uint64
}

func (i intent) encode() []byte {
	e := &xdr.Encoder{Buf: make([]byte, 0, 128+len(i.name))}
	e.Uint32(uint32(i.kind))
	writeRef(e, i.file)
	e.Text(i.name)
	e.Uint64(i.sumBefore)
	s := &i.settings
	for _, o := range [...]inode.Option[uint32]{s.Mode, s.UID, s.GID} {
		e.Uint32(o.Value)
		e.Bool(o.Set)
	}
	e.Uint64(s.Size.Value)
	e.Bool(s.Size.Set)
	for _, o := range [...]inode.Option[inode.Time]{s.Atime, s.Mtime} {
		writeTime(e, o.Value)
		e.Bool(o.Set)
	}
	return e.Buf
}

func decodeIntent(body []byte) (intent, error) {
	d := new(xdr.NewDecoder(body))
	i := intent{
		kind: intentKind(d.Enum(uint32(attrsChange))), file: readRef(d),
		name: d.Text(inode.MaxName), sumBefore: d.Uint64(),
	}
	s := &i.settings
	for _, o := range [...]*inode.Option[uint32]{&s.Mode, &s.UID, &s.GID} {
		o.Value, o.Set = d.Uint32(), d.Bool()
	}
	s.Size.Value, s.Size.Set = d.Uint64(), d.Bool()
	for _, o := range [...]*inode.Option[inode.Time]{&s.Atime, &s.Mtime} {
		o.Value, o.Set = readTime(d), d.Bool()
	}
	return i, d.Err()
}

func (o outcome) encode() []byte {
	e, a := &xdr.Encoder{Buf: make([]byte, 0, 128)}, &o.target.Attr
	e.Bool(o.failed)
	writeRef(e, o.target.Ref)
	e.Uint32s(a.Mode, a.Nlink, a.UID, a.GID, a.Major, a.Minor)
	for _, n := range [...]uint64{a.Size, a.Used, a.Ino, a.Version, o.dirVersion} {
		e.Uint64(n)
	}
	for _, t := range [...]inode.Time{a.Atime, a.Mtime, a.Ctime} {
		writeTime(e, t)
	}
	return e.Buf
}

func decodeOutcome(body []byte) (o outcome) {
	d, a := new(xdr.NewDecoder(body)), &o.target.Attr
	o.failed, o.target.Ref = d.Bool(), readRef(d)
	for _, n := range [...]*uint32{&a.Mode, &a.Nlink, &a.UID, &a.GID, &a.Major, &a.Minor} {
		*n = d.Uint32()
	}
	for _, n := range [...]*uint64{&a.Size, &a.Used, &a.Ino, &a.Version, &o.dirVersion} {
		*n = d.Uint64()
	}
	a.Atime, a.Mtime, a.Ctime = readTime(d), readTime(d), readTime(d)
	o.failed = o.failed || d.Err() != nil
	return o
}

func writeRef(e *xdr.Encoder, r inode.Ref) {
	e.Uint64(r.Ino)
	e.Uint32(r.Gen)
}

func readRef(d *xdr.Decoder) inode.Ref { return inode.Ref{Ino: d.Uint64(), Gen: d.Uint32()} }

func writeTime(e *xdr.Encoder, t inode.Time) {
	e.Uint64(uint64(t.Sec))
	e.Uint32(t.Nsec)
}

func readTime(d *xdr.Decoder) inode.Time { return inode.Time{Sec: int64(d.Uint64()), Nsec: d.Uint32()} }
