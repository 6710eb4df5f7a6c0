//go:build linux

package nfs4

import (
	"os"
	"testing"
	"time"

	"github.com/nestfs/nestfs/nfsserver/internal/nfs4/clients"
	"github.com/nestfs/nestfs/test/must"
)

// lockOp asks by way of an open.
func lockOp(open []byte, kind, reclaim uint32, offset, length uint64) []byte {
	return op(opLock, words(kind, reclaim), hypers(offset, length), words(1, 0), open, words(0), hypers(0),
		text("process"))
}

func lockT(kind uint32, offset, length uint64) []byte {
	return op(opLockT, words(kind), hypers(offset, length, 0), text("tester"))
}

func lockU(id []byte, offset, length uint64) []byte {
	return op(opLockU, words(shared, 0), id, hypers(offset, length))
}

func deniedBy(number, kind uint32, offset, length uint64, owner string) []byte {
	return join(failed(number, denied), hypers(offset, length), words(kind), hypers(0), text(owner))
}

// lock takes an exclusive lock on f, and returns its state id.
func (c *client) lock(offset, length uint64) []byte {
	c.f.t.Helper()
	return c.do(c.f.at("f"), lockOp(c.open("f", forBoth), exclusive, 0, offset, length)).chosen(opLock, 16)
}

func (c *client) isKeptOut(rule string, offset, length uint64) {
	c.f.t.Helper()
	c.do(c.f.at("f"), lockT(exclusive, offset, 1)).
		is(rule, there, deniedBy(opLockT, exclusive, offset, length, "process"))
}

// reclaim opens f again, and asks for an exclusive lock back.
func (c *client) reclaim(offset, length uint64) reply {
	open := c.do(c.f.at("f"), openOp(forBoth, asBefore)).chosen(opOpen, 16)
	return c.do(c.f.at("f"), lockOp(open, exclusive, 1, offset, length))
}

func TestLocks(t *testing.T) {
	f := newFixture(t)
	a, b := f.connect("a"), f.connect("b")
	open := a.open("f", forBoth)
	r := a.do(f.at("f"), lockOp(open, exclusive, 0, 10, 10))
	id := r.chosen(opLock, 16)
	r.is("a lock", there, did(opLock, withSeq(id, 1)))
	a.do(f.at("f"), op(opLock, words(shared, 0), hypers(30, toTheEnd), words(0), id, words(0))).
		is("another of the same owner", there, did(opLock, withSeq(id, 2)))
	id = withSeq(id, 0)

	b.do(f.at("f"), lockOp(b.open("f", forBoth), shared, 0, 0, 11)).
		is("a conflict", there, deniedBy(opLock, exclusive, 10, 10, "process"))
	b.do(f.at("f"), lockT(shared, 20, 99), lockT(exclusive, 20, 99)).
		is("tests", there, did(opLockT), deniedBy(opLockT, shared, 30, toTheEnd, "process"))
	a.do(f.at("f"), lockU(id, 10, 5)).is("a part is unlocked", there, did(opLockU, withSeq(id, 3)))
	b.isKeptOut("the rest is not", 15, 5)

	a.refused("no bytes", "f", lockOp(open, shared, 0, 0, 0), inval)
	a.refused("past any offset", "f", lockOp(open, shared, 0, 2, toTheEnd-1), inval)
	a.refused("no such type", "f", lockOp(open, 0, 0, 0, 1), badXDR)
	a.refused("a directory", "d", lockT(shared, 0, 1), isDir)
	a.refused("a lock's state id for an open's", "f", lockOp(id, shared, 0, 0, 1), badStateID)
	a.refused("and the reverse", "f", lockU(open, 0, 1), badStateID)
	a.refused("exclusive, when reading", "d/e", lockOp(a.open("d/e", forRead), exclusive, 0, 0, 1), openMode)

	a.do(op(opFreeStateID, id)).is("freeing, with locks", failed(opFreeStateID, locksHeld))
	a.do(f.at("f"), lockU(id, 0, toTheEnd), op(opFreeStateID, currentState)).
		is("and without", there, did(opLockU, withSeq(id, 4)), did(opFreeStateID))
	a.refused("it is gone", "f", write(id, 0, 0, "x"), badStateID)

	a.lock(0, 1)
	a.do(f.at("f"), op(opClose, words(0), withSeq(open, 0))).chosen(opClose, 16)
	b.lock(0, toTheEnd) // a close frees its locks
}

func TestARestartNeedsNoGracePeriod(t *testing.T) {
	f := newFixture(t)
	a := f.connect("a")
	old := a.lock(0, 10)
	a.lock(20, 10)
	f.restart()
	a.isForgotten("the session is gone")
	f.alone(createSession(a.id, 2, 0, usualChannel)).is("and the client id", failed(opCreateSession, staleClientID))

	b := f.connect("b")
	b.lock(40, 10)
	f.pass(lease+100, b)
	b.isKeptOut("a holder has time to come back", 0, 10)

	a = f.reconnect("a", 1)
	a.refused("an old state id", "f", write(old, 0, 0, "x"), badStateID)
	a.reclaim(5, 20).is("more than it had", there, failed(opLock, reclaimBad))
	a.reclaim(40, 10).is("another's", there, failed(opLock, reclaimBad))
	id := a.reclaim(0, 5).chosen(opLock, 16)
	a.do(f.at("f"), write(id, 0, 0, "x")).chosen(opWrite, 0)
	a.endReclaim()
	b.isKeptOut("it keeps what it reclaimed", 0, 5)
	b.lock(5, 25) // and no more
}

func TestALockThatTheJournalHasAsSharedIsReclaimedOnlyAsExclusive(t *testing.T) {
	f := newFixture(t)
	share := func(c *client, offset, length uint64) {
		c.do(f.at("f"), lockOp(c.open("f", forBoth), shared, 0, offset, length)).chosen(opLock, 16)
	}
	share(f.connect("a"), 0, 20)
	f.restart()
	a, b := f.reconnect("a", 1), f.connect("b")
	share(b, 10, 1)
	a.reclaim(0, 10).chosen(opLock, 16)
	b.isKeptOut("it is exclusive again", 0, 10)
	a.reclaim(10, 10).is("but not where another shares it by now", there, failed(opLock, reclaimBad))
}

func TestAnOwnersNameCanBeUsedAgainUnderAnotherOpen(t *testing.T) {
	f := newFixture(t)
	a := f.connect("a")
	first := a.open("f", forBoth)
	a.do(f.at("f"), lockOp(first, exclusive, 0, 0, 1), lockU(currentState, 0, 1)).chosen(opLockU, 16)
	second := op(opOpen, words(0, forBoth, 0), hypers(0), text("another user"), byHandle)
	a.do(f.at("f"), second, lockOp(currentState, exclusive, 0, 0, 1)).chosen(opLock, 16)
	a.do(f.at("f"), op(opClose, words(0), first)).chosen(opClose, 16)
	f.connect("b").isKeptOut("the first user's close leaves it", 0, 1)
}

func TestALockIsNotFreedUnderAStateIDThatStillWorks(t *testing.T) {
	f := newFixture(t)
	a := f.connect("a")
	id, at := a.lock(0, 1), f.at("f")
	must.OK(f.t, os.Remove(f.dir+"/f"))
	a.do(at, op(opGetattr, bitmap())).is("a file that seems gone", there, failed(opGetattr, stale))
	if held, _ := f.locks.Counts(); held != 1 {
		t.Error("its lock was freed")
	}
	f.table.ForgetExport(f.a.ID)
	a.do(at, write(id, 0, 0, "x")).is("an export that has come back", there, failed(opWrite, badStateID))
}

func TestARevocationWaitsForTheClientsLastCall(t *testing.T) {
	f := newFixture(t)
	a := f.connect("a")
	a.lock(0, 1)
	turn, err := f.table.Begin(clients.Sequence{
		SlotUse: clients.SlotUse{Session: [16]byte(a.session), Slot: 1, Sequence: 1},
	}, nil)
	must.OK(f.t, err)
	freed := make(chan int, 1)
	go func() { freed <- f.table.Revoke("a") }()
	f.await("the client to be forgotten", func() bool { return f.table.Counts().Clients == 0 })
	select {
	case <-freed:
		t.Fatal("the lock was freed under a running call")
	case <-time.After(50 * time.Millisecond):
	}
	turn.End(nil)
	if n := <-freed; n != 1 {
		t.Errorf("%d locks were freed", n)
	}
}

func TestASilentClientKeepsItsLocksUntilAnotherWantsThem(t *testing.T) {
	f := newFixture(t)
	a, b := f.connect("a"), f.connect("b")
	a.lock(0, 10)
	f.pass(lease, b)
	b.isKeptOut("within its lease", 0, 10)
	f.pass(1000, b)
	a.isForgotten("long after")
	a = f.reconnect("a", 1)
	a.reclaim(0, 10).chosen(opLock, 16)
	a.endReclaim()

	f.pass(lease+1, b)
	b.lock(0, 1)
	a.isForgotten("it cannot write")
	f.reconnect("a", 1).reclaim(0, 10).is("nor have the lock back", there, failed(opLock, reclaimBad))
}

func TestAHolderThatNeverComesBackGivesWay(t *testing.T) {
	f := newFixture(t)
	f.connect("a").lock(0, 10)
	f.restart()
	f.pass(lease + 121)
	f.connect("b").lock(0, 10)
}

func TestARestartedOrRevokedClientLosesItsLocks(t *testing.T) {
	f := newFixture(t)
	f.connect("a").lock(0, 10)
	f.restart()
	f.reconnect("a", 2)
	b := f.connect("uniquifier/b")
	b.lock(0, 10)
	if n := f.table.Revoke("b"); n != 1 {
		t.Errorf("revoking freed %d locks", n)
	}
	b.isForgotten("it cannot write")
	f.reconnect("uniquifier/b", 1).reclaim(0, 10).is("nor have the lock back", there, failed(opLock, reclaimBad))
}

func TestADenialNamesNoLongerOwnerThanLinuxCanRead(t *testing.T) {
	f := newFixture(t)
	f.put("f", "")
	holder, other := f.connect("holder"), f.connect("other")
	holder.do(f.at("f"), op(opLock, words(exclusive, 0), hypers(0, 1), words(1, 0), holder.open("f", forBoth),
		words(0), hypers(0), text("twenty bytes of name, and more"))).chosen(opLock, 16)
	other.do(f.at("f"), lockT(exclusive, 0, 1)).
		is("the name is cut", there, deniedBy(opLockT, exclusive, 0, 1, "twenty bytes of name"))
}
