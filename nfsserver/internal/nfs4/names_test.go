//go:build linux

package nfs4

import (
	"os"
	"strings"
	"testing"

	"github.com/nestfs/nestfs/nfsserver/internal/volume"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/test/must"
)

func lookup(name string) []byte { return op(opLookup, text(name)) }

var found = did(opLookup)

func TestTheWayDownListsNothing(t *testing.T) {
	f := newFixture(t)
	c := f.connect("a")
	root, atRoot := op(opPutRootFH), did(opPutRootFH)
	list := op(opReaddir, hypers(0, 0), words(4096, 4096), bitmap())
	c.do(root, lookup("export"), lookup("a"), op(opGetFH)).
		is("an export, by its exact name", atRoot, found, found, did(opGetFH, f.handle(".")))
	c.do(op(opPutPubFH), lookup("export"), list).
		is("an ancestor is empty", did(opPutPubFH), found, did(opReaddir, hypers(0), words(0, 1)))
	c.do(root, lookup("export"), lookup("b")).is("no such export", atRoot, found, failed(opLookup, noEnt))
	c.do(root, op(opRemove, text("export"))).is("an ancestor cannot change", atRoot, failed(opRemove, roFS))
	c.do(root, op(opGetattr, bitmap(attrType, attrMode))).
		is("anyone may search it", atRoot, did(opGetattr, fattr(bitmap(attrType, attrMode), words(2, 0o555))))
	c.do(root, lookup("export"), op(opLookupP), op(opLookupP)).
		is("the root has no parent", atRoot, found, did(opLookupP), failed(opLookupP, noEnt))

	above := op(opPutFH, c.do(root, lookup("export"), op(opGetFH)).chosen(opGetFH, 24))
	c.do(above, lookup("ro")).is("an ancestor's handle", there, found)
	at := f.at(".")
	f.exports.Remove(f.a)
	c.do(at).is("an export that has ended", failed(opPutFH, stale))
	f.exports.Remove(f.readOnly)
	c.do(above).is("an ancestor of nothing", failed(opPutFH, stale))
}

func TestNothingLeadsToAnotherExport(t *testing.T) {
	f := newFixture(t)
	c := f.connect("a")
	id, save, saved := c.open("f", forBoth), op(opSaveFH), did(opSaveFH)
	otherFile, otherRoot := op(opPutFH, f.handleIn(f.readOnly, "f")), op(opPutFH, f.handleIn(f.readOnly, "."))
	c.refused("a volume's root has no parent", ".", op(opLookupP), noEnt)
	c.refused("nor by name", ".", lookup(".."), badName)
	c.do(otherFile, op(opRead, id, hypers(0), words(1))).is("a state id", there, failed(opRead, badStateID))
	c.do(otherFile, save, f.at("."), op(opLink, text("g"))).is("a link", there, saved, there, failed(opLink, xDev))
	c.do(otherRoot, save, f.at("."), op(opRename, text("f"), text("g"))).
		is("a rename", there, saved, there, failed(opRename, xDev))
	c.do(otherFile, save, f.at("d/e"), op(opClone, anonymous, anonymous, hypers(0, 0, 0))).
		is("a clone", there, saved, there, failed(opClone, xDev))
}

func TestCurrentAndSavedHandles(t *testing.T) {
	f := newFixture(t)
	c := f.connect("a")
	for _, number := range []uint32{opGetFH, opSaveFH, opRestoreFH, opLookupP, opReadlink} {
		c.do(op(number)).is("with no handle", failed(number, noFileHandle))
	}
	c.do(op(opPutFH, text(""))).is("an empty handle", failed(opPutFH, badHandle))
	c.do(op(opPutFH, text("nobody's"))).is("a malformed one", failed(opPutFH, badHandle))
	c.do(op(opPutFH, text("\x43\x00\x00\x01\x03abc"))).is("one of Ganesha's", failed(opPutFH, stale))
	c.do(op(opPutFH, words(129))).is("an oversized one", failed(opPutFH, badXDR))
	c.do(f.at("f"), op(opSaveFH), f.at("d"), op(opRestoreFH), op(opGetFH)).
		is("saved and restored", there, did(opSaveFH), there, did(opRestoreFH), did(opGetFH, f.handle("f")))
}

func TestLookupAndSecinfo(t *testing.T) {
	f := newFixture(t)
	c := f.connect("a")
	c.do(f.at("d"), lookup("e"), op(opGetFH)).is("a name", there, found, did(opGetFH, f.handle("d/e")))
	c.do(f.at("d"), op(opLookupP), op(opGetFH)).is("a parent", there, did(opLookupP), did(opGetFH, f.handle(".")))
	for name, status := range map[string]uint32{
		"none": noEnt, "": inval, ".": badName, "d/e": badChar, strings.Repeat("n", 256): nameTooLong,
	} {
		c.refused("the name "+name, ".", lookup(name), status)
	}
	c.refused("in a file", "f", lookup("x"), notDir)
	c.refused("in a link", "l", lookup("x"), symlink)
	c.refused("a file's parent", "f", op(opLookupP), notDir)

	c.do(f.at("."), op(opSecinfo, text("f")), op(opGetFH)).
		is("AUTH_SYS, and the handle is used up", there, did(opSecinfo, words(1, 1)), failed(opGetFH, noFileHandle))
	c.do(f.at("d"), op(opSecinfoNoName, words(1))).is("of a parent", there, did(opSecinfoNoName, words(1, 1)))
	c.refused("of nothing", ".", op(opSecinfo, text("none")), noEnt)
}

func TestCreateAndReadlink(t *testing.T) {
	const regular, directory, block, link, fifo = 1, 2, 3, 5, 7
	f := newFixture(t)
	c := f.connect("a")
	create := func(kind []byte, name string) []byte { return op(opCreate, kind, text(name), withMode(0o750)) }
	for name, kind := range map[string][]byte{
		"dir": words(directory), "fifo": words(fifo), "link": join(words(link), text("target")),
	} {
		change := f.changeFrom(".")
		c.do(f.at("."), create(kind, name), op(opGetFH), op(opGetattr, bitmap(attrType))).is("a new "+name,
			there, did(opCreate, change(), bitmap(attrMode)), did(opGetFH, f.handle(name)),
			did(opGetattr, fattr(bitmap(attrType), kind[:4])))
	}
	c.do(f.at("link"), op(opReadlink)).is("the link's target", there, did(opReadlink, text("target")))
	c.refused("a file's", "f", op(opReadlink), wrongType)
	c.refused("a name that is taken", ".", create(words(directory), "f"), exist)
	c.refused("a regular file", ".", create(words(regular), "g"), badType)
	c.refused("a device", ".", create(words(block, 1, 2), "g"), perm)
	c.refused("an ACL", ".", op(opCreate, words(directory), text("g"), fattr(bitmap(attrACL), words(0))), attrNotSupp)
	c.do(op(opPutFH, f.handleIn(f.readOnly, ".")), create(words(directory), "g")).
		is("in a read-only export", there, failed(opCreate, roFS))
}

func TestRemoveRenameAndLink(t *testing.T) {
	f := newFixture(t)
	c := f.connect("a")
	save, saved := op(opSaveFH), did(opSaveFH)
	rename := func(from, to string) []byte { return op(opRename, text(from), text(to)) }
	c.refused("a directory that is not empty", ".", op(opRemove, text("d")), notEmpty)
	c.refused("a name that is not there", ".", op(opRemove, text("none")), noEnt)
	c.refused("a rename with no saved handle", ".", rename("f", "g"), noFileHandle)
	c.do(f.at("."), save, rename("f", "d")).is("a file over a directory", there, saved, failed(opRename, exist))
	c.do(f.at("."), save, rename("d", "f")).is("a directory over a file", there, saved, failed(opRename, exist))
	c.do(f.at("f"), save, rename("a", "b")).is("in a file", there, saved, failed(opRename, notDir))
	c.do(f.at("d"), save, f.at("."), op(opLink, text("g"))).
		is("a link to a directory", there, saved, there, failed(opLink, isDir))

	change := f.changeFrom(".")
	c.do(f.at("f"), save, f.at("."), op(opLink, text("g"))).is("a link", there, saved, there, did(opLink, change()))
	from, to := f.changeFrom("d"), f.changeFrom(".")
	c.do(f.at("d"), save, f.at("."), rename("e", "f")).is("a rename", there, saved, there, did(opRename, from(), to()))
	f.holds("f", "")
	f.holds("g", "hello")
	for _, name := range []string{"d", "g"} {
		change := f.changeFrom(".")
		c.do(f.at("."), op(opRemove, text(name))).is("removing "+name, there, did(opRemove, change()))
	}
}

func TestReaddir(t *testing.T) {
	f := newFixture(t)
	c := f.connect("a")
	list := func(cookie uint64, size uint32, attrs ...uint32) []byte {
		return op(opReaddir, hypers(cookie, 0), words(size, size), bitmap(attrs...))
	}
	var entries [][]byte
	var cookies []uint64
	_, _, err := f.a.As(volume.Cred{}, nil).ReadDir(inode.Root, 2, func(e volume.DirEntry) bool {
		attrs := fattr(bitmap(attrFileID), hypers(f.lstat(e.Name).Ino))
		entries = append(entries, join(words(1), hypers(e.Cookie), text(e.Name), attrs))
		cookies = append(cookies, e.Cookie)
		return true
	})
	must.OK(f.t, err)
	const frame = 16
	c.do(f.at("."), list(0, 4096, attrFileID)).
		is("all but the dots", there, did(opReaddir, hypers(0), join(entries...), words(0, 1)))
	c.do(f.at("."), list(cookies[0], uint32(frame+len(entries[1])), attrFileID)).
		is("as much as fits after a cookie", there, did(opReaddir, hypers(0), entries[1], words(0, 0)))
	c.refused("room for no entry", ".", list(0, uint32(frame+len(entries[0])-1), attrFileID), tooSmall)
	c.refused("a reserved cookie", ".", list(2, 4096), badCookie)
	c.refused("of a file", "f", list(0, 4096), notDir)

	f.need(os.Geteuid() == 0, "root")
	must.OK(f.t, os.Chmod(f.dir+"/d", 0o744))
	c.uid = 7
	r := c.do(f.at("d"), list(0, 4096, attrSize, attrRdattrError))
	r.is("names alone, for one who may not search", there, did(opReaddir, r.chosen(opReaddir, 20), text("e"),
		fattr(bitmap(attrRdattrError), words(noAccess)), words(0, 1)))
	c.refused("or nothing, if it cannot be told", "d", list(0, 4096, attrSize), noAccess)
}
