package compound

import (
	"strings"

	gonfs "github.com/willscott/go-nfs"

	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

// MaxPath bounds a name or a link's target in a reply.
const MaxPath = 4096

// A Handle names a file on the server.
type Handle string

// PutFH makes a file the current one.
func PutFH(h Handle) Step { return Step{op: wire.OpPutFH, args: texts(string(h))} }

// SaveFH sets the current file aside, as the source of a Rename or a Link.
func SaveFH() Step { return Step{op: wire.OpSaveFH} }

// GetFH asks for the current file's handle.
func GetFH(h *Handle) Step {
	return Step{op: wire.OpGetFH, results: func(d *xdr.Decoder) { *h = Handle(d.Opaque(wire.MaxHandle4)) }}
}

// Walk makes the file at an absolute path the current one.
func Walk(path string) []Step {
	steps := []Step{{op: wire.OpPutRootFH}}
	for name := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' }) {
		steps = append(steps, Step{op: wire.OpLookup, args: texts(name)})
	}
	return steps
}

// Lookup finds a name in a directory, which may be one of the dots.
func Lookup(dir Handle, name string, h *Handle, a *Attr) []Step {
	switch name {
	case ".":
		return []Step{PutFH(dir), GetFH(h), GetAttr(a)}
	case "..":
		return []Step{PutFH(dir), {op: wire.OpLookupP}, GetFH(h), GetAttr(a)}
	}
	return []Step{PutFH(dir), {op: wire.OpLookup, args: texts(name)}, GetFH(h), GetAttr(a)}
}

// A Kind is what a new file is to be, if not a regular one.
type Kind struct {
	Type         gonfs.FileType
	Target       string // of a symbolic link
	Major, Minor uint32 // of a device
}

// Create makes a file in the current directory, and makes it the current one.
func Create(name string, k Kind, s Settings) Step {
	return Step{op: wire.OpCreate, args: func(e *xdr.Encoder) {
		e.Uint32(uint32(k.Type))
		switch k.Type {
		case gonfs.FileTypeLink:
			e.Text(k.Target)
		case gonfs.FileTypeBlock, gonfs.FileTypeCharacter:
			e.Uint32s(k.Major, k.Minor)
		}
		e.Text(name)
		s.write(e)
	}, results: func(d *xdr.Decoder) {
		skipChangeInfo(d)
		wire.ReadBitmap(d)
	}}
}

func skipChangeInfo(d *xdr.Decoder) { d.Fixed(20) }

// Remove takes a name out of the current directory, whatever its file's type.
func Remove(name string) Step {
	return Step{op: wire.OpRemove, args: texts(name), results: skipChangeInfo}
}

// Rename moves a name from the saved directory to the current one.
func Rename(from, to string) Step {
	return Step{op: wire.OpRename, args: texts(from, to), results: func(d *xdr.Decoder) {
		skipChangeInfo(d)
		skipChangeInfo(d)
	}}
}

// Link gives the saved file a name in the current directory.
func Link(name string) Step { return Step{op: wire.OpLink, args: texts(name), results: skipChangeInfo} }

// Readlink asks for a symbolic link's target.
func Readlink(target *string) Step {
	return Step{op: wire.OpReadlink, results: func(d *xdr.Decoder) { *target = d.Text(MaxPath) }}
}

// An Entry is a name in a directory. Attr and Handle may be missing.
type Entry struct {
	Name   string
	Cookie uint64
	Attr   Attr
	Handle Handle
}

var entryAttrs = usualAttrs.Or(wire.BitmapOf(wire.AttrRdattrError, wire.AttrFileHandle))

// ReadDir appends to entries as many of those after a cookie as fit a reply of size bytes.
func ReadDir(cookie uint64, size uint32, entries *[]Entry, eof *bool) Step {
	return Step{op: wire.OpReaddir, args: func(e *xdr.Encoder) {
		e.Uint64(cookie)
		e.Uint64(0) // the verifier
		e.Uint32s(size, size)
		entryAttrs.Write(e)
	}, results: func(d *xdr.Decoder) {
		d.Uint64() // the verifier
		for d.Bool() {
			cookie, name := d.Uint64(), d.Text(MaxPath)
			f := readFattr(d)
			*entries = append(*entries, Entry{name, cookie, f.Attr, f.handle})
		}
		*eof = d.Bool()
	}}
}
