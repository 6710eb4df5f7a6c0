package compound

import (
	"bytes"

	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

// Read reads into p.
func Read(id wire.StateID, offset uint64, p []byte, n *int, eof *bool) Step {
	return Step{op: wire.OpRead, args: func(e *xdr.Encoder) {
		id.Write(e)
		e.Uint64(offset)
		e.Uint32(uint32(len(p)))
	}, results: func(d *xdr.Decoder) {
		*eof = d.Bool()
		*n = copy(p, d.Opaque(len(p)))
	}}
}

// Written is how many bytes the server took, and how stable they are.
type Written struct {
	Count, Committed uint32
	Verifier         uint64
}

// Write must be the last step. Its data is the call's payload.
func Write(id wire.StateID, offset uint64, length int, how uint32, w *Written) Step {
	return Step{op: wire.OpWrite, args: func(e *xdr.Encoder) {
		id.Write(e)
		e.Uint64(offset)
		e.Uint32s(how, uint32(length))
	}, results: func(d *xdr.Decoder) { *w = Written{d.Uint32(), d.Uint32(), d.Uint64()} }}
}

// Commit syncs the whole file. A write is safe only if it got the same verifier.
func Commit(verifier *uint64) Step {
	return Step{
		op: wire.OpCommit, args: func(e *xdr.Encoder) { e.Uint32s(0, 0, 0) },
		results: func(d *xdr.Decoder) { *verifier = d.Uint64() },
	}
}

// Seek finds the first hole, or else the first data, at or after an offset. Eof says that it found the end.
func Seek(id wire.StateID, offset uint64, hole bool, found *uint64, eof *bool) Step {
	return Step{op: wire.OpSeek, args: func(e *xdr.Encoder) {
		id.Write(e)
		e.Uint64(offset)
		e.Bool(hole)
	}, results: func(d *xdr.Decoder) { *eof, *found = d.Bool(), d.Uint64() }}
}

// Allocate gives blocks to a range, or with punch makes it a hole.
func Allocate(id wire.StateID, offset, length uint64, punch bool) Step {
	op := wire.OpAllocate
	if punch {
		op = wire.OpDeallocate
	}
	return Step{op: op, args: func(e *xdr.Encoder) {
		id.Write(e)
		e.Uint64(offset)
		e.Uint64(length)
	}}
}

// maxXattr is Linux's limit on an extended attribute's value, and on a file's list of their names.
const maxXattr = 64 << 10

// GetXattr asks for an extended attribute. Here, their names lack the prefix "user.".
func GetXattr(name string, value *[]byte) Step {
	return Step{
		op: wire.OpGetxattr, args: texts(name),
		results: func(d *xdr.Decoder) { *value = bytes.Clone(d.Opaque(maxXattr)) },
	}
}

// SetXattr sets an extended attribute. How is 0, or else XATTR_CREATE or XATTR_REPLACE as Linux numbers them.
func SetXattr(name string, value []byte, how uint32) Step {
	return Step{op: wire.OpSetxattr, args: func(e *xdr.Encoder) {
		e.Uint32(how)
		e.Text(name)
		e.Opaque(value)
	}, results: skipChangeInfo}
}

// RemoveXattr removes an extended attribute.
func RemoveXattr(name string) Step {
	return Step{op: wire.OpRemovexattr, args: texts(name), results: skipChangeInfo}
}

// ListXattrs asks for the names of the extended attributes. Its reply has room for all that Linux can list.
func ListXattrs(names *[]string, eof *bool) Step {
	return Step{op: wire.OpListxattrs, args: func(e *xdr.Encoder) {
		e.Uint64(0) // the cookie
		e.Uint32(2 * maxXattr)
	}, results: func(d *xdr.Decoder) {
		d.Uint64()
		for range d.Enum(maxXattr) {
			*names = append(*names, d.Text(MaxPath))
		}
		*eof = d.Bool()
	}}
}
