//go:build linux

package nfs3

import (
	"slices"
	"strings"
	"testing"

	gonfs "github.com/willscott/go-nfs"

	"github.com/nestfs/nestfs/nfsserver/internal/export"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

// The values of createmode3 and ftype3.
const (
	createUnchecked, createGuarded, createExclusive = 0, 1, 2
	typeRegular, typeChar, typeSocket, typeFIFO     = 1, 4, 6, 7
)

func TestLookup(t *testing.T) {
	f := newFixture(t)
	lookup := func(dir, name string) []byte { return f.call(gonfs.NFSProcedureLookup, f.handle(dir), text(name)) }
	f.expect("a file", lookup("d", "e"), words(ok), f.handle("d/e"), f.after("d/e"), f.after("d"))
	f.expect("the parent", lookup("d", ".."), words(ok), f.handle("."), f.after("."), f.after("d"))
	f.expect("nothing", lookup("d", "x"), words(noEnt), f.after("d"))
	f.expect("in a file", lookup("f", "x"), words(notDir), f.after("f"))
	f.expect("a long name", lookup("d", strings.Repeat("x", 256)), words(nameTooLong), f.after("d"))
}

func TestMakingFiles(t *testing.T) {
	mode := withMode(0o640)
	guarded, exclusive := append(words(createGuarded), mode...), words(createExclusive, 1, 2)
	for _, c := range []struct {
		rule      string
		procedure gonfs.NFSProcedure
		name      string
		args      []byte
		status    uint32
		mode      uint32
	}{
		{"a file", gonfs.NFSProcedureCreate, "d/n", guarded, ok, 0o100640},
		{"an exclusive one", gonfs.NFSProcedureCreate, "d/n", exclusive, ok, 0o100600},
		{"an old one", gonfs.NFSProcedureCreate, "d/e", append(words(createUnchecked), withSize(9)...), ok, 0o100644},
		{"a directory", gonfs.NFSProcedureMkDir, "d/n", mode, ok, 0o040640},
		{"a link", gonfs.NFSProcedureSymlink, "d/n", slices.Concat(mode, text("to")), ok, 0o120777},
		{"a FIFO", gonfs.NFSProcedureMkNod, "d/n", append(words(typeFIFO), mode...), ok, 0o010640},
		{"a socket", gonfs.NFSProcedureMkNod, "d/n", append(words(typeSocket), mode...), ok, 0o140640},

		{"a guarded file that exists", gonfs.NFSProcedureCreate, "d/e", guarded, exist, 0},
		{"an exclusive one that is another's", gonfs.NFSProcedureCreate, "d/e", exclusive, exist, 0},
		{"a directory over a file", gonfs.NFSProcedureMkDir, "d/e", mode, exist, 0},
		{"a link to nothing", gonfs.NFSProcedureSymlink, "d/n", slices.Concat(mode, text("")), inval, 0},
		{"a device", gonfs.NFSProcedureMkNod, "d/n", slices.Concat(words(typeChar), mode, words(60, 0)), perm, 0},
	} {
		t.Run(c.rule, func(t *testing.T) {
			f := newFixture(t)
			before := f.before("d")
			reply := f.call(c.procedure, f.dirop(c.name), c.args)
			if c.status != ok {
				f.expect("the reply", reply, words(c.status), before, f.after("d"))
				return
			}
			f.expect("the reply", reply, words(ok, present), f.handle(c.name), f.after(c.name), before, f.after("d"))
			f.expect("the mode", words(f.lstat(c.name).Mode), words(c.mode))
		})
	}
	f := newFixture(t)
	reply := f.call(gonfs.NFSProcedureMkNod, f.dirop("n"), words(typeRegular))
	f.expect("MKNOD of a regular file", reply, words(badType, absent, absent))
}

func TestRemoveAndRmdir(t *testing.T) {
	f := newFixture(t)
	for _, c := range []struct {
		rule      string
		procedure gonfs.NFSProcedure
		dir, name string
		status    uint32
	}{
		{"nothing", gonfs.NFSProcedureRemove, ".", "x", noEnt},
		{"a directory as a file", gonfs.NFSProcedureRemove, ".", "d", isDir},
		{"a file as a directory", gonfs.NFSProcedureRmDir, ".", "f", notDir},
		{"a directory that holds a file", gonfs.NFSProcedureRmDir, ".", "d", notEmpty},
		{"the parent", gonfs.NFSProcedureRmDir, "d", "..", inval},
		{"a file", gonfs.NFSProcedureRemove, "d", "e", ok},
		{"an empty directory", gonfs.NFSProcedureRmDir, ".", "d", ok},
	} {
		before := f.before(c.dir)
		reply := f.call(c.procedure, f.handle(c.dir), text(c.name))
		f.expect(c.rule, reply, words(c.status), before, f.after(c.dir))
	}
}

func (f *fixture) otherExportsRoot() []byte {
	h := (&export.Export{ID: export.ID{2}}).Handle(inode.Root)
	return text(string(h[:]))
}

func TestRename(t *testing.T) {
	f := newFixture(t)
	rename := func(from, to string) []byte { return f.call(gonfs.NFSProcedureRename, f.dirop(from), f.dirop(to)) }
	top := f.before(".")
	f.expect("in one directory", rename("f", "g"), words(ok), top, f.after("."), top, f.after("."))
	top, below := f.before("."), f.before("d")
	f.expect("over a file in another", rename("g", "d/e"), words(ok), top, f.after("."), below, f.after("d"))
	f.expect("nothing", rename("g", "d/e"), words(noEnt), f.unchanged("."), f.unchanged("d"))
	f.expect("into itself", rename("d", "d/d"), words(inval), f.unchanged("."), f.unchanged("d"))
	reply := f.call(gonfs.NFSProcedureRename, f.dirop("l"), f.otherExportsRoot(), text("l"))
	f.expect("to another export", reply, words(xDev, absent, absent, absent, absent))
}

func TestLink(t *testing.T) {
	f := newFixture(t)
	link := func(from, to string) []byte { return f.call(gonfs.NFSProcedureLink, f.handle(from), f.dirop(to)) }
	before := f.before("d")
	f.expect("a file", link("f", "d/g"), words(ok), f.after("f"), before, f.after("d"))
	f.expect("to a name in use", link("f", "d/e"), words(exist), f.after("f"), f.unchanged("d"))
	f.expect("a directory", link("d", "x"), words(perm), f.after("d"), f.unchanged("."))
	reply := f.call(gonfs.NFSProcedureLink, f.handle("f"), f.otherExportsRoot(), text("g"))
	f.expect("to another export", reply, words(xDev, absent, absent, absent))
}
