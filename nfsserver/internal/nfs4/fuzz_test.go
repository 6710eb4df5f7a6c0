//go:build linux

package nfs4

import (
	"bytes"
	"testing"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

// FuzzCompound checks that any operations get a well-formed reply, and leave the
// slot usable. Each input has a live session, an open and a lock to start from,
// which mutation would never find.
func FuzzCompound(fuzz *testing.F) {
	for _, seed := range [][]byte{
		exchangeID("x", 1, 0), createSession(hypers(0), 1, 2, usualChannel), op(opBackchannelCtl, callbacks),
		op(opGetattr, words(3, ^uint32(0), 0xffbeffff, ^uint32(0))), op(opSetattr, currentState, withSize(9)),
		op(opVerify, withSize(5)), op(opAccess, words(63)), op(opSecinfoNoName, words(1)),
		join(op(opRestoreFH), openOp(forBoth, creating("g", words(exclusive41), hypers(1), withMode(0o600)))),
		join(op(opRestoreFH), op(opCreate, words(5), text("t"), text("n"), withMode(0)), op(opReadlink)),
		join(op(opRestoreFH), op(opReaddir, hypers(0, 0), words(512, 512), bitmap(attrSize)), op(opRemove, text("g"))),
		join(op(opRestoreFH), op(opRename, text("g"), text("n")), lookup("d"), op(opLookupP)),
		join(read(currentState, 0, 9000), write(currentState, 9, 0, "x"), op(opCommit, hypers(0), words(0))),
		join(lockT(shared, 0, 9), lockU(currentState, 0, 1), op(opFreeStateID, currentState)),
		op(opLock, words(exclusiveWait, 1), hypers(0, 1), words(0), currentState, words(0)),
		join(op(opAllocate, currentState, hypers(0, 9)), op(opDeallocate, currentState, hypers(0, 9))),
		join(op(opSeek, currentState, hypers(0), words(1)), op(opSaveFH),
			op(opClone, anonymous, anonymous, hypers(0, 9, 1))),
		join(op(opSetxattr, words(0), text("a"), text("v")), op(opListxattrs, hypers(0), words(99))),
		join(op(opPutRootFH), lookup("export"), op(opCopy, anonymous, anonymous, hypers(0, 0, 1), words(0, 0, 0))),
	} {
		fuzz.Add(uint8(3), seed)
	}
	f := newFixture(fuzz)
	boot := uint64(0)
	fuzz.Fuzz(func(t *testing.T, count uint8, ops []byte) {
		f.t = t
		defer func() { f.t = fuzz }()
		boot++
		c := f.reconnect("fuzzer", boot)
		wide := channel(1<<20, 64<<10, 1024, 64, slots)
		c.session = f.alone(createSession(c.id, 2, 0, wide)).chosen(opCreateSession, 16)
		c.endReclaim()
		root := f.a.Handle(inode.Root)
		start := [][]byte{
			op(opPutFH, text(string(root[:]))), op(opSaveFH),
			openOp(forBoth, creating("f", words(unchecked), withMode(0o666))),
			lockOp(currentState, exclusive, 0, 0, 9), ops,
		}
		r := c.do(append(start, make([][]byte, count%16)...)...)
		if len(r.bytes)%4 != 0 || len(r.bytes) > 64<<10+16 || !bytes.HasPrefix(r.bytes[16:], r.sequence) {
			t.Fatalf("a reply of %d bytes: %.200x", len(r.bytes), r.bytes)
		}
		c.do().is("the next call")
		f.table.Advance()
	})
}
