//go:build linux

package nfs4

import (
	"errors"
	"fmt"
	"math"
	"os"
	"testing"

	"github.com/nestfs/nestfs/test/must"
)

const unchecked, guarded, exclusive41 = 0, 1, 3

func byName(name string) []byte { return join(words(0, 0), text(name)) }

func creating(name string, how ...[]byte) []byte {
	return join(words(1), join(how...), words(0), text(name))
}

// opened is OPEN's result, with POSIX locks, notices for waiters and no delegation.
func opened(id, change, attrs []byte) []byte {
	return did(opOpen, id, change, words(0x24), attrs, words(0))
}

var noChange = join(words(0), hypers(0, 0))

func TestOpenCreates(t *testing.T) {
	f := newFixture(t)
	c := f.connect("a")
	change := f.changeFrom(".")
	r := c.do(f.at("."), openOp(forBoth, creating("g", words(guarded), withMode(0o400))), op(opGetFH))
	r.is("a new file, whatever its mode", there, opened(withSeq(r.chosen(opOpen, 16), 1), change(), bitmap(attrMode)),
		did(opGetFH, f.handle("g")))
	c.refused("guarded", ".", openOp(forBoth, creating("f", words(guarded), withMode(0o600))), exist)
	c.refused("over a directory", ".", openOp(forBoth, creating("d", words(unchecked), withMode(0o600))), isDir)

	version := f.entry(".").Attr.Version
	unchanged := join(words(1), hypers(version, version))
	r = c.do(f.at("."), openOp(forBoth, creating("f", words(unchecked), withSize(0))))
	r.is("an old file is truncated", there, opened(r.chosen(opOpen, 16), unchanged, bitmap(attrSize)))
	f.holds("f", "")

	readOnly := op(opPutFH, f.handleIn(f.readOnly, "."))
	r = c.do(readOnly, openOp(forRead, creating("f", words(unchecked), withMode(0o600))))
	r.is("an old file in a read-only export", there, opened(r.chosen(opOpen, 16), unchanged, bitmap()))
	c.do(readOnly, openOp(forRead, creating("h", words(unchecked), withMode(0o600)))).
		is("a new one", there, failed(opOpen, roFS))
	c.do(readOnly, openOp(forWrite, byName("f"))).is("writing", there, failed(opOpen, roFS))
}

func TestAnExclusiveCreateCanBeRepeatedAfterARestart(t *testing.T) {
	f := newFixture(t)
	create := func(verifier uint64, attrs []byte) []byte {
		return openOp(forWrite, creating("g", words(exclusive41), hypers(verifier), attrs))
	}
	change := f.changeFrom(".")
	r := f.connect("a").do(f.at("."), create(7, withMode(0o600)))
	r.is("the times hold the verifier", there,
		opened(r.chosen(opOpen, 16), change(), bitmap(attrMode, attrTimeAccess, attrTimeModify)))
	f.restart()
	c := f.connect("a")
	c.do(f.at("."), create(7, withMode(0o600))).chosen(opOpen, 16)
	c.refused("another verifier", ".", create(8, withMode(0o600)), exist)
	c.refused("so they cannot be set too", ".", create(7, fattr(bitmap(attrTimeModifySet), words(0))), inval)
}

func TestOpenRefuses(t *testing.T) {
	f := newFixture(t)
	f.reconnect("early", 1).refused("before reclaiming has ended", "f", openOp(forRead, byHandle), grace)
	c := f.connect("a")
	c.refused("no such file", ".", openOp(forRead, byName("none")), noEnt)
	c.refused("a link", ".", openOp(forRead, byName("l")), symlink)
	c.refused("no access", "f", openOp(0, byHandle), inval)
	c.refused("a deny mode", "f", op(opOpen, words(0, forRead, forWrite), hypers(0), text(""), byHandle), notSupp)
	c.refused("a delegation's claim", "f", openOp(forRead, words(0, 6)), notSupp)
	c.refused("creating by handle", "f", openOp(forRead, words(1, unchecked), withMode(0), words(4)), inval)
	r := c.do(f.at("f"), openOp(forRead|0x100, byHandle))
	r.is("a delegation, with a reason", there, did(opOpen, r.chosen(opOpen, 16), noChange, words(0x24, 0, 3, 3)))

	f.need(os.Geteuid() == 0, "root")
	must.OK(f.t, errors.Join(os.Chown(f.dir+"/f", 7, 7), os.Chmod(f.dir+"/f", 0o111)))
	c.uid = 7
	c.open("f", forRead) // to execute it
	c.refused("even to its owner", ".", openOp(forRead, creating("f", words(unchecked), withSize(0))), noAccess)
	f.holds("f", "hello")
	c.uid = 8
	id := c.do(f.at("f"), openOp(forBoth, asBefore)).chosen(opOpen, 16)
	c.refused("a reclaim gives the open back, but no right to write", "f", write(id, 0, 0, "x"), noAccess)
}

func TestStateIDs(t *testing.T) {
	f := newFixture(t)
	c, other := f.connect("a"), f.connect("b")
	first := c.open("f", forRead)
	c.refused("writing, when reading", "f", write(first, 0, 0, "x"), openMode)
	id := withSeq(first, 2)
	c.do(f.at("f"), openOp(forWrite, byHandle), read(currentState, 0, 1)).
		is("a second open adds to the first", there, opened(id, noChange, bitmap()), did(opRead, words(0), text("h")))

	c.do(f.at("f"), read(withSeq(id, 0), 0, 0)).is("0 means the latest", there, did(opRead, words(0), text("")))
	c.refused("an earlier one", "f", read(first, 0, 1), oldStateID)
	c.refused("a later one", "f", read(withSeq(id, 3), 0, 1), badStateID)
	c.refused("on another file", "d/e", read(id, 0, 1), badStateID)
	c.refused("no current one", "f", read(currentState, 0, 1), badStateID)
	other.refused("another client's", "f", read(id, 0, 1), badStateID)
	c.do(op(opTestStateID, words(3), id, first, anonymous)).
		is("testing", did(opTestStateID, words(3, ok, oldStateID, badStateID)))
	c.do(op(opFreeStateID, id)).is("an open cannot be freed", failed(opFreeStateID, locksHeld))

	downgrade := func(id []byte, access uint32) []byte { return op(opOpenDowngrade, id, words(0, access, 0)) }
	c.do(f.at("f"), downgrade(id, forRead)).is("a downgrade", there, did(opOpenDowngrade, withSeq(id, 3)))
	id = withSeq(id, 3)
	c.refused("is not an upgrade", "f", downgrade(id, forBoth), inval)
	c.refused("and takes effect", "f", write(id, 0, 0, "x"), openMode)
	c.do(f.at("f"), op(opClose, words(0), id)).is("a close", there, did(opClose, words(math.MaxUint32, 0, 0, 0)))
	c.refused("twice", "f", op(opClose, words(0), id), badStateID)
}

func TestOpensAreBoundedAndStaleOnesGiveWay(t *testing.T) {
	f := newFixture(t)
	c := f.connect("a")
	open := func(name string, owner int) []byte {
		return op(opOpen, words(0, forRead, 0), hypers(0), text(fmt.Sprint(owner)), byName(name))
	}
	const files, ownersEach = 256, 256
	f.a.Volume.SetLimit(0)
	at := f.at(".")
	for file := range files {
		f.put(fmt.Sprint(file), "")
		for owner := range ownersEach {
			c.do(at, open(fmt.Sprint(file), owner)).chosen(opOpen, 16)
		}
	}
	c.refused("one too many", ".", open("f", 0), noSpc)
	f.connect("b").open("f", forRead)

	gone := f.at("0")
	c.do(at, op(opRemove, text("0"))).chosen(opRemove, 0)
	c.do(gone, op(opGetattr, bitmap())).is("as Linux begins a close", there, failed(opGetattr, stale))
	c.open("f", forRead)
}
