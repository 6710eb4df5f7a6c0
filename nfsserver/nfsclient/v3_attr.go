package nfsclient

import (
	"math"
	"time"

	gonfs "github.com/willscott/go-nfs"

	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

func writeSettings(e *xdr.Encoder, s Settings) {
	for _, field := range []*uint32{s.Mode, s.UID, s.GID} {
		e.Bool(field != nil)
		if field != nil {
			e.Uint32(*field)
		}
	}
	e.Bool(s.Size != nil)
	if s.Size != nil {
		e.Uint64(*s.Size)
	}
	writeTime(e, s.Atime, s.AtimeNow)
	writeTime(e, s.Mtime, s.MtimeNow)
}

func writeTime(e *xdr.Encoder, t *time.Time, now bool) {
	const dontChange, serverTime, clientTime = 0, 1, 2
	switch {
	case now:
		e.Uint32(serverTime)
	case t == nil:
		e.Uint32(dontChange)
	default:
		// The seconds are unsigned, in RFC 1813 and in Linux, so a time before 1970 would wrap into the future.
		e.Uint32s(clientTime, uint32(min(max(t.Unix(), 0), math.MaxUint32)), uint32(t.Nanosecond()))
	}
}

func readHandle(d *xdr.Decoder) Handle { return Handle(d.Opaque(wire.MaxHandle3)) }

func readAttr(d *xdr.Decoder) Attr {
	when := func() time.Time { return time.Unix(int64(d.Uint32()), int64(d.Uint32())) }
	return Attr{
		Type: gonfs.FileType(d.Uint32()), FileMode: d.Uint32(), Nlink: d.Uint32(), UID: d.Uint32(), GID: d.Uint32(),
		Filesize: d.Uint64(), Used: d.Uint64(), SpecData: [2]uint32{d.Uint32(), d.Uint32()},
		FSID: d.Uint64(), Fileid: d.Uint64(), Atime: when(), Mtime: when(), Ctime: when(),
	}
}

func readPostOpAttr(d *xdr.Decoder) Attr {
	if d.Bool() {
		return readAttr(d)
	}
	return Attr{}
}

func skipWcc(d *xdr.Decoder) {
	if d.Bool() {
		d.Fixed(24)
	}
	readPostOpAttr(d)
}

func (c version3) GetAttr(h Handle) (a Attr, err error) {
	err = c.call(gonfs.NFSProcedureGetAttr, h, nil, func(d *xdr.Decoder) { a = readAttr(d) })
	return a, err
}

func (c version3) SetAttr(h Handle, s Settings) error {
	return c.call(gonfs.NFSProcedureSetAttr, h, func(e *xdr.Encoder) {
		writeSettings(e, s)
		e.Bool(false)
	}, nil)
}

func (c version3) Access(h Handle) (granted uint32, err error) {
	err = c.call(gonfs.NFSProcedureAccess, h, func(e *xdr.Encoder) { e.Uint32(allAccess) }, func(d *xdr.Decoder) {
		readPostOpAttr(d)
		granted = d.Uint32()
	})
	return granted, err
}

func (c version3) MaxFileSize(h Handle) (size uint64, err error) {
	err = c.call(gonfs.NFSProcedureFSInfo, h, nil, func(d *xdr.Decoder) {
		readPostOpAttr(d)
		d.Fixed(7 * 4) // the sizes of transfers
		size = d.Uint64()
	})
	return size, err
}

func (c version3) FSStat(h Handle) (s gonfs.FSStat, err error) {
	err = c.call(gonfs.NFSProcedureFSStat, h, nil, func(d *xdr.Decoder) {
		readPostOpAttr(d)
		s.TotalSize, s.FreeSize, s.AvailableSize = d.Uint64(), d.Uint64(), d.Uint64()
		s.TotalFiles, s.FreeFiles, s.AvailableFiles = d.Uint64(), d.Uint64(), d.Uint64()
	})
	return s, err
}
