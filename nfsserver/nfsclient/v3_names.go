package nfsclient

import (
	gonfs "github.com/willscott/go-nfs"

	"github.com/nestfs/nestfs/nfsserver/internal/compound"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

func (c version3) lookup(dir Handle, name string) (h Handle, a Attr, err error) {
	err = c.call(gonfs.NFSProcedureLookup, dir, func(e *xdr.Encoder) { e.Text(name) }, func(d *xdr.Decoder) {
		h, a = readHandle(d), readPostOpAttr(d)
	})
	return h, a, err
}

func (c version3) Create(dir Handle, name string, s Settings, guarded bool) (Handle, error) {
	return c.make(gonfs.NFSProcedureCreate, dir, name, func(e *xdr.Encoder) {
		e.Bool(guarded)
		writeSettings(e, s)
	})
}

func (c version3) CreateExclusive(dir Handle, name string, verifier uint64) (Handle, error) {
	return c.make(gonfs.NFSProcedureCreate, dir, name, func(e *xdr.Encoder) {
		e.Uint32(wire.Exclusive)
		e.Uint64(verifier)
	})
}

func (c version3) Mkdir(dir Handle, name string, s Settings) (Handle, error) {
	return c.make(gonfs.NFSProcedureMkDir, dir, name, func(e *xdr.Encoder) { writeSettings(e, s) })
}

func (c version3) Symlink(dir Handle, name, target string) (Handle, error) {
	return c.make(gonfs.NFSProcedureSymlink, dir, name, func(e *xdr.Encoder) {
		writeSettings(e, Settings{})
		e.Text(target)
	})
}

func (c version3) Mknod(
	dir Handle, name string, kind gonfs.FileType, major, minor uint32, s Settings,
) (Handle, error) {
	return c.make(gonfs.NFSProcedureMkNod, dir, name, func(e *xdr.Encoder) {
		e.Uint32(uint32(kind))
		writeSettings(e, s)
		if kind == gonfs.FileTypeBlock || kind == gonfs.FileTypeCharacter {
			e.Uint32s(major, minor)
		}
	})
}

func (c version3) make(
	procedure gonfs.NFSProcedure, dir Handle, name string, rest func(*xdr.Encoder),
) (h Handle, err error) {
	err = c.call(procedure, dir, func(e *xdr.Encoder) {
		e.Text(name)
		rest(e)
	}, func(d *xdr.Decoder) {
		if d.Bool() {
			h = readHandle(d)
		}
	})
	return h, err
}

func (c version3) Remove(dir Handle, name string) error {
	return c.call(gonfs.NFSProcedureRemove, dir, func(e *xdr.Encoder) { e.Text(name) }, nil)
}

func (c version3) Rmdir(dir Handle, name string) error {
	return c.call(gonfs.NFSProcedureRmDir, dir, func(e *xdr.Encoder) { e.Text(name) }, nil)
}

func (c version3) Rename(fromDir Handle, fromName string, toDir Handle, toName string) error {
	return c.call(gonfs.NFSProcedureRename, fromDir, func(e *xdr.Encoder) {
		e.Text(fromName)
		e.Text(string(toDir))
		e.Text(toName)
	}, nil)
}

func (c version3) Link(h, dir Handle, name string) error {
	return c.call(gonfs.NFSProcedureLink, h, func(e *xdr.Encoder) {
		e.Text(string(dir))
		e.Text(name)
	}, nil)
}

func (c version3) ReadDir(dir Handle, cookie uint64, size uint32, entries []Entry) (_ []Entry, eof bool, err error) {
	err = c.call(gonfs.NFSProcedureReadDirPlus, dir, func(e *xdr.Encoder) {
		e.Uint64(cookie)
		e.Uint64(0) // the verifier
		e.Uint32s(size, size)
	}, func(d *xdr.Decoder) {
		readPostOpAttr(d)
		d.Uint64() // the verifier
		for d.Bool() {
			d.Uint64() // fileid
			entry := Entry{Name: d.Text(compound.MaxPath), Cookie: d.Uint64(), Attr: readPostOpAttr(d)}
			if d.Bool() {
				entry.Handle = readHandle(d)
			}
			entries = append(entries, entry)
		}
		eof = d.Bool()
	})
	return entries, eof, err
}
