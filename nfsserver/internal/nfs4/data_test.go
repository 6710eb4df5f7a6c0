//go:build linux

package nfs4

import (
	"math"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/test/must"
)

func read(id []byte, offset uint64, size uint32) []byte {
	return op(opRead, id, hypers(offset), words(size))
}

func write(id []byte, offset uint64, how uint32, data string) []byte {
	return op(opWrite, id, hypers(offset), words(how), text(data))
}

func TestReadWriteAndCommit(t *testing.T) {
	const unstable, dataSync, fileSync = 0, 1, 2
	f := newFixture(t)
	c := f.connect("a")
	c.do(f.at("f"), read(anonymous, 1, 3), read(anonymous, 3, 9), read(anonymous, 1<<63, 1)).is("reads", there,
		did(opRead, words(0), text("ell")), did(opRead, words(1), text("lo")), did(opRead, words(1), text("")))
	c.do(f.at("f"), write(anonymous, 4, unstable, "!?"), op(opCommit, hypers(0), words(0)),
		op(opGetattr, bitmap(attrSize))).
		is("a write and its commit", there, did(opWrite, words(2, unstable), f.verifier()), did(opCommit, f.verifier()),
			did(opGetattr, withSize(6)))
	c.do(f.at("f"), write(anonymous, 0, dataSync, "j")).
		is("a stable one", there, did(opWrite, words(1, fileSync), f.verifier()))
	f.holds("f", "jell!?")

	must.OK(f.t, unix.Mkfifo(f.dir+"/fifo", 0o666))
	for name, status := range map[string]uint32{"d": isDir, "l": symlink, "fifo": wrongType} {
		for _, operation := range [][]byte{
			read(anonymous, 0, 1), write(anonymous, 0, unstable, "x"), op(opCommit, hypers(0), words(0)),
			op(opAllocate, anonymous, hypers(0, 1)), op(opSeek, anonymous, hypers(0), words(0)),
		} {
			c.refused("data in "+name, name, operation, status)
		}
	}
	c.refused("past the volume's size", "f", write(anonymous, 0, unstable, strings.Repeat("x", limit)), noSpc)
	c.refused("past any offset", "f", write(anonymous, math.MaxInt64, unstable, "x"), fBig)
	c.refused("more than a call may carry", "f", op(opWrite, anonymous, hypers(0), words(0, 1<<20+1)), badXDR)
}

func (f *fixture) uses(rule string, blocks int64) {
	f.t.Helper()
	const others = 3 // d, e and l
	if got := f.a.Volume.Usage().Bytes/inode.BlockSize - others; got != blocks {
		f.t.Errorf("%s: the volume counts %d blocks, want %d", rule, got, blocks)
	}
}

func TestAllocateDeallocateAndSeek(t *testing.T) {
	const block, data, hole = inode.BlockSize, 0, 1
	f := newFixture(t)
	c := f.connect("a")
	seek := func(offset uint64, what uint32) []byte { return op(opSeek, anonymous, hypers(offset), words(what)) }
	for range 2 { // the second time needs no room
		c.do(f.at("f"), op(opAllocate, anonymous, hypers(0, 40*block)), op(opGetattr, bitmap(attrSize))).
			is("allocating", there, did(opAllocate), did(opGetattr, withSize(40*block)))
		f.uses("allocating", 40)
	}
	c.refused("past the volume's size", "f", op(opAllocate, anonymous, hypers(40*block, 40*block)), noSpc)
	c.refused("past what can be counted", "f", op(opAllocate, anonymous, hypers(1<<62, 1<<30)), fBig)
	c.refused("nothing", "f", op(opAllocate, anonymous, hypers(0, 0)), inval)
	c.refused("past any offset", "f", op(opAllocate, anonymous, hypers(1, toTheEnd)), fBig)
	c.refused("when reading", "f", op(opDeallocate, c.open("f", forRead), hypers(0, 1)), openMode)

	c.do(f.at("f"), write(anonymous, 39*block, 0, "end")).chosen(opWrite, 0)
	c.do(f.at("f"), op(opDeallocate, anonymous, hypers(block, 38*block)), op(opGetattr, bitmap(attrSize))).
		is("a hole", there, did(opDeallocate), did(opGetattr, withSize(40*block)))
	f.uses("a hole", 2)
	c.do(f.at("f"), seek(0, hole), seek(block, data), seek(39*block, hole)).is("seeking", there,
		did(opSeek, words(0), hypers(block)), did(opSeek, words(0), hypers(39*block)),
		did(opSeek, words(1), hypers(40*block)))
	c.refused("past the end", "f", seek(41*block, data), nxIO)
	c.refused("for neither", "f", seek(0, 2), unionNotSupp)
}

func TestCopyAndClone(t *testing.T) {
	f := newFixture(t)
	c := f.connect("a")
	between := func(from, to string, operation []byte) reply {
		return c.do(f.at(from), op(opSaveFH), f.at(to), operation)
	}
	is := func(r reply, rule string, result []byte) {
		t.Helper()
		r.is(rule, there, did(opSaveFH), there, result)
	}
	copyOp := func(from, to, count uint64) []byte {
		return op(opCopy, anonymous, anonymous, hypers(from, to, count), words(1, 0, 0))
	}
	is(between("f", "d/e", copyOp(1, 2, 0)), "to the end, and at once",
		did(opCopy, words(0), hypers(4), words(0), f.verifier(), words(1, 1)))
	f.holds("d/e", "\x00\x00ello")
	is(between("f", "d/e", copyOp(6, 0, 1)), "from past the end", failed(opCopy, inval))
	is(between("f", "f", copyOp(0, 9, 1)), "within a file", failed(opCopy, inval))
	is(between("d", "f", copyOp(0, 0, 1)), "from a directory", failed(opCopy, isDir))
	is(between("f", "d/e", op(opCopy, anonymous, anonymous, hypers(0, 0, 1), words(1, 1, 1))), "from another server",
		failed(opCopy, notSupp))
	is(between("f", "d/e", op(opClone, anonymous, c.open("d/e", forRead), hypers(0, 0, 0))), "when reading",
		failed(opClone, openMode))

	f.put("large", strings.Repeat("x", 40*inode.BlockSize))
	clone := op(opClone, anonymous, anonymous, hypers(0, 0, 0))
	is(between("large", "f", copyOp(0, 0, 0)), "a copy past the volume's size", failed(opCopy, noSpc))
	is(between("large", "f", clone), "and a clone", failed(opClone, noSpc))

	f.put("empty", "")
	if r := between("f", "empty", clone); f.lstat("empty").Size == 0 {
		is(r, "a clone, where the disk cannot", failed(opClone, notSupp))
	} else {
		is(r, "a clone, where it can", did(opClone))
		f.holds("empty", "hello")
	}
}
