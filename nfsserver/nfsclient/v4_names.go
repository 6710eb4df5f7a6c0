package nfsclient

import (
	"math/rand/v2"
	"strconv"

	gonfs "github.com/willscott/go-nfs"

	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

const changeInfoSize = 20

func (c version4) lookup(dir Handle, name string) (Handle, Attr, error) {
	var f fattr
	steps := []step{named(wire.OpLookup, name), getFH(&f.handle), getattr(usualAttrs, &f)}
	switch name {
	case ".":
		steps = steps[1:]
	case "..":
		steps[0] = step{op: wire.OpLookupP}
	}
	err := c.on(dir, steps...)
	return f.handle, f.Attr, err
}

func (c version4) Create(dir Handle, name string, s Settings, guarded bool) (Handle, error) {
	return c.create(dir, name, func(e *xdr.Encoder) {
		e.Bool(guarded)
		s.writeFattr(e)
	})
}

func (c version4) CreateExclusive(dir Handle, name string, verifier uint64) (Handle, error) {
	return c.create(dir, name, func(e *xdr.Encoder) {
		e.Uint32(wire.Exclusive41)
		e.Uint64(verifier)
		Settings{}.writeFattr(e)
	})
}

// create opens and closes a file. Each call is an owner of its own, so that it closes no other's open.
func (c version4) create(dir Handle, name string, how func(*xdr.Encoder)) (h Handle, err error) {
	open := c.open(strconv.FormatUint(rand.Uint64(), 36), wire.ShareWrite, func(e *xdr.Encoder) {
		e.Bool(true)
		how(e)
		e.Uint32(wire.ClaimNull)
		e.Text(name)
	})
	err = c.on(dir, open, getFH(&h), step{op: wire.OpClose, args: func(e *xdr.Encoder) {
		e.Uint32(0)
		wire.CurrentState.Write(e)
	}})
	return h, err
}

// open is an OPEN that wants no delegation. Rest writes its openhow and its claim.
func (c version4) open(owner string, access uint32, rest func(*xdr.Encoder)) step {
	const wantNoDelegation, noneWithReason, contention, resource = 0x400, 3, 1, 2
	return step{wire.OpOpen, func(e *xdr.Encoder) {
		e.Uint32s(0, access|wantNoDelegation, 0)
		e.Uint64(c.session.clientID)
		e.Text(owner)
		rest(e)
	}, func(d *xdr.Decoder) {
		wire.ReadStateID(d)
		d.Fixed(changeInfoSize + 4)
		wire.ReadBitmap(d)
		if d.Uint32() != noneWithReason {
			return
		}
		if why := d.Uint32(); why == contention || why == resource {
			d.Bool()
		}
	}}
}

func (c version4) Mkdir(dir Handle, name string, s Settings) (Handle, error) {
	return c.make(dir, name, s, func(e *xdr.Encoder) { e.Uint32(wire.TypeDirectory) })
}

func (c version4) Symlink(dir Handle, name, target string) (Handle, error) {
	return c.make(dir, name, Settings{}, func(e *xdr.Encoder) {
		e.Uint32(wire.TypeLink)
		e.Text(target)
	})
}

func (c version4) Mknod(
	dir Handle, name string, kind gonfs.FileType, major, minor uint32, s Settings,
) (Handle, error) {
	return c.make(dir, name, s, func(e *xdr.Encoder) {
		e.Uint32(uint32(kind))
		if kind == gonfs.FileTypeBlock || kind == gonfs.FileTypeCharacter {
			e.Uint32s(major, minor)
		}
	})
}

func (c version4) make(dir Handle, name string, s Settings, kind func(*xdr.Encoder)) (h Handle, err error) {
	err = c.on(dir, step{wire.OpCreate, func(e *xdr.Encoder) {
		kind(e)
		e.Text(name)
		s.writeFattr(e)
	}, func(d *xdr.Decoder) {
		d.Fixed(changeInfoSize)
		wire.ReadBitmap(d)
	}}, getFH(&h))
	return h, err
}

func (c version4) Remove(dir Handle, name string) error { return c.on(dir, named(wire.OpRemove, name)) }
func (c version4) Rmdir(dir Handle, name string) error  { return c.Remove(dir, name) }

func (c version4) Rename(fromDir Handle, fromName string, toDir Handle, toName string) error {
	return c.on(fromDir, step{op: wire.OpSaveFH}, putFH(toDir), named(wire.OpRename, fromName, toName))
}

func (c version4) Link(h, dir Handle, name string) error {
	return c.on(h, step{op: wire.OpSaveFH}, putFH(dir), named(wire.OpLink, name))
}

func (c version4) ReadDir(dir Handle, cookie uint64, size uint32, entries []Entry) (_ []Entry, eof bool, err error) {
	err = c.on(dir, step{wire.OpReaddir, func(e *xdr.Encoder) {
		e.Uint64(cookie)
		e.Uint64(0) // the verifier
		e.Uint32s(size, size)
		usualAttrs.Or(wire.BitmapOf(wire.AttrRdattrError, wire.AttrFileHandle)).Write(e)
	}, func(d *xdr.Decoder) {
		d.Uint64() // the verifier
		for d.Bool() {
			cookie, name := d.Uint64(), d.Text(maxPath)
			var f fattr
			f.read(d)
			entries = append(entries, Entry{name, cookie, f.Attr, f.handle})
		}
		eof = d.Bool()
	}})
	return entries, eof, err
}
