//go:build linux

package nfs3

import (
	"errors"
	"slices"
	"testing"

	gonfs "github.com/willscott/go-nfs"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

// A shape is a procedure's arguments after the first handle, and how many
// optional attributes RFC 1813 gives its reply in case of failure.
type shape struct {
	args     []byte
	optional int
	changes  bool
}

func (f *fixture) shapes() map[gonfs.NFSProcedure]shape {
	name, mode, dirop := text("n"), withMode(0o600), f.dirop("m")
	return map[gonfs.NFSProcedure]shape{
		gonfs.NFSProcedureGetAttr:     {nil, 0, false},
		gonfs.NFSProcedureSetAttr:     {slices.Concat(mode, words(absent)), 2, true},
		gonfs.NFSProcedureLookup:      {name, 1, false},
		gonfs.NFSProcedureAccess:      {words(1), 1, false},
		gonfs.NFSProcedureReadlink:    {nil, 1, false},
		gonfs.NFSProcedureRead:        {words(0, 0, 1), 1, false},
		gonfs.NFSProcedureWrite:       {slices.Concat(words(0, 0, 1, 0), name), 2, true},
		gonfs.NFSProcedureCreate:      {slices.Concat(name, words(createGuarded), mode), 2, true},
		gonfs.NFSProcedureMkDir:       {slices.Concat(name, mode), 2, true},
		gonfs.NFSProcedureSymlink:     {slices.Concat(name, mode, name), 2, true},
		gonfs.NFSProcedureMkNod:       {slices.Concat(name, words(typeChar), mode, words(60, 0)), 2, true},
		gonfs.NFSProcedureRemove:      {name, 2, true},
		gonfs.NFSProcedureRmDir:       {name, 2, true},
		gonfs.NFSProcedureRename:      {slices.Concat(name, dirop), 4, true},
		gonfs.NFSProcedureLink:        {dirop, 3, true},
		gonfs.NFSProcedureReadDir:     {words(0, 0, 0, 0, 4096), 1, false},
		gonfs.NFSProcedureReadDirPlus: {words(0, 0, 0, 0, 4096, 4096), 1, false},
		gonfs.NFSProcedureFSStat:      {nil, 1, false},
		gonfs.NFSProcedureFSInfo:      {nil, 1, false},
		gonfs.NFSProcedurePathConf:    {nil, 1, false},
		gonfs.NFSProcedureCommit:      {words(0, 0, 0), 2, false},
	}
}

func TestEveryProcedureRefusesAHandleThatNamesNothing(t *testing.T) {
	f := newFixture(t)
	f.expect("NULL", f.call(gonfs.NFSProcedureNull))
	for procedure, s := range f.shapes() {
		for rule, c := range map[string]struct {
			handle []byte
			status uint32
		}{
			" of no file":              {f.handleOf(inode.Ref{Ino: 1 << 60}), stale},
			" of another server's":     {text("\x43\x00\x00\x01\x03abc"), stale},
			" that is malformed":       {text("nobody's"), badHandle},
			" of an export that ended": {f.otherExportsRoot(), stale},
			" that is empty":           {text(""), badHandle},
		} {
			reply := f.call(procedure, c.handle, s.args)
			f.expect(procedure.String()+" with a handle"+rule, reply, words(c.status), make([]byte, 4*s.optional))
		}
	}
}

func TestAReadOnlyExportRefusesEveryChange(t *testing.T) {
	f := newFixture(t)
	f.export.ReadOnly = true
	for procedure, s := range f.shapes() {
		if s.changes {
			reply := f.call(procedure, f.handle("."), s.args)
			f.expect(procedure.String(), reply, words(roFS), make([]byte, 4*s.optional))
		}
	}
}

func TestArgumentsThatAreCutShortChangeNothing(t *testing.T) {
	f := newFixture(t)
	before := f.after(".")
	for procedure, s := range f.shapes() {
		args := slices.Concat(f.handle("."), s.args)
		for size := range args {
			if _, err := f.serve(procedure, args[:size]); !errors.Is(err, xdr.ErrMalformed) {
				t.Errorf("%v with %d of %d bytes: got %v", procedure, size, len(args), err)
			}
		}
	}
	f.expect("the directory", f.after("."), before)
}
