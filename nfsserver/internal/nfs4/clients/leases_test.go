//go:build linux

package clients

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/nestfs/nestfs/nfsserver/internal/export"
	"github.com/nestfs/nestfs/nfsserver/internal/locks"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/test/must"
)

func TestAClientIsForgottenOnlyAfterAWholeLeaseOfSilence(t *testing.T) {
	f := newFixture(t)
	c := f.connect("a")
	c.open(file, readWrite)
	for range 3 {
		f.pass(lease)
		f.is("a call in the lease's last tick", c.renew(), nil)
	}
	f.pass(lease + 1)
	f.is("a call after it", c.renew(), wire.ErrBadSession)
	f.holds("nothing is left", Counts{}, 0)
}

func TestALeaseDoesNotRunWhileACallDoes(t *testing.T) {
	f := newFixture(t)
	c := f.connect("a")
	turn, err := c.begin()
	must.OK(t, err)
	f.pass(3 * lease)
	turn.End(nil)
	f.pass(lease)
	f.is("a lease after the call's end", c.renew(), nil)
}

func TestASilentClientsLockStaysUntilAnotherWantsIt(t *testing.T) {
	f := newFixture(t)
	a, b, unwanted := f.connect("a"), f.connect("b"), fileNumber(2)
	must.OK(t, a.tryLock(file), a.tryLock(unwanted))
	f.pass(lease, b)
	f.is("within the lease", b.tryLock(file), wire.ErrDenied)
	f.pass(1, b)
	f.is("after it", b.tryLock(file), nil)

	a = f.reconnect("a", 1, here)
	f.is("reclaiming what was taken", a.tryReclaim(file), wire.ErrReclaimBad)
	f.is("reclaiming the other", a.tryReclaim(unwanted), nil)
}

func TestAHolderHasLongerAfterTheServersStart(t *testing.T) {
	f := newFixture(t)
	must.OK(t, f.connect("a").tryLock(file))
	f.restart()
	b := f.connect("b")
	f.is("a free file needs no grace period", b.tryLock(fileNumber(2)), nil)
	f.pass(lease+returnWithin, b)
	f.is("while the holder is awaited", b.tryLock(file), wire.ErrDenied)
	f.pass(1, b)
	f.is("afterwards", b.tryLock(file), nil)
}

func TestTheEndOfReclaimingFreesWhatWasNotReclaimed(t *testing.T) {
	f := newFixture(t)
	a, dropped := f.connect("a"), fileNumber(2)
	must.OK(t, a.tryLock(file), a.tryLock(dropped))
	f.restart()
	a, b := f.reconnect("a", 1, here), f.connect("b")
	f.is("a new open before the end", a.MayOpen(false), wire.ErrGrace)
	f.is("a new lock before the end", a.tryLock(fileNumber(3)), wire.ErrGrace)
	must.OK(t, a.tryReclaim(file), a.EndReclaim())
	f.is("a second end", a.EndReclaim(), wire.ErrCompleteAlready)
	f.is("what it reclaimed", b.tryLock(file), wire.ErrDenied)
	f.is("what it did not", b.tryLock(dropped), nil)
}

func TestANewRunFreesTheOldOnesLocksOnlyFromItsAddress(t *testing.T) {
	f := newFixture(t)
	old, b := f.connect("a"), f.connect("b")
	must.OK(t, old.tryLock(file))
	f.reconnect("a", 2, there)
	f.is("the old run's session", old.renew(), wire.ErrBadSession)
	f.pass(lease, b)
	f.is("a namesake leaves the lock its lease", b.tryLock(file), wire.ErrDenied)
	f.pass(1, b)
	f.is("and no more", b.tryLock(file), nil)

	f.reconnect("b", 2, here)
	f.is("a restart frees it at once", f.connect("c").tryLock(file), nil)
}

func TestRevokeTakesOneHostsLocksAndSessions(t *testing.T) {
	f := newFixture(t)
	a, b := f.connect("a"), f.connect("b")
	must.OK(t, a.tryLock(file), b.tryLock(fileNumber(2)))
	if n := f.Revoke("a"); n != 1 {
		t.Errorf("%d locks were freed", n)
	}
	f.is("its next call", a.renew(), wire.ErrBadSession)
	f.holds("the other's open and lock stay", Counts{Clients: 1, Sessions: 1, States: 2}, 1)
}

func TestASweepNeedsBothAnEndedLeaseAndADeletedFile(t *testing.T) {
	f := newFixture(t)
	silent, heard, kept := f.connect("a"), f.connect("b"), fileNumber(2)
	must.OK(t, silent.tryLock(file), silent.tryLock(kept), heard.tryLock(fileNumber(3)))
	f.pass(lease+1, heard)
	f.Sweep(t.Context(), func(on locks.File) bool { return on != kept })
	held := f.locks.List()
	if len(held) != 2 || held[0].File == file || held[1].File == file {
		t.Errorf("the locks left are %v", held)
	}
}

func TestALockWhoseExportIsAwayLastsForItsLease(t *testing.T) {
	f := newFixture(t)
	alias := locks.File{Export: export.ID{2}, Ref: file.Ref}
	f.locks.Attach(file.Export, 1)
	must.OK(t, f.connect("laptop").tryLock(file))
	f.restart()
	f.locks.Attach(alias.Export, 1)
	pod := f.connect("node")
	f.pass(lease+returnWithin, pod)
	f.is("while its holder is awaited", pod.tryLock(alias), wire.ErrDenied)

	f.locks.Attach(file.Export, 1)
	laptop := f.reconnect("laptop", 1, here)
	must.OK(t, laptop.tryReclaim(file), laptop.EndReclaim())
	f.locks.Detach(file.Export)
	f.pass(lease, pod)
	f.is("within its lease", pod.tryLock(alias), wire.ErrDenied)
	f.pass(1, pod)
	f.is("after it", pod.tryLock(alias), nil)
	f.locks.Attach(file.Export, 1)
	f.is("a late reclaim", f.reconnect("laptop", 1, here).tryReclaim(file), wire.ErrReclaimBad)
}

func TestASweepFreesTheLocksOfAnExportThatHasBeenAwayForADay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.locks.Attach(file.Export, 1)
		must.OK(t, f.connect("a").tryLock(file))
		f.locks.Detach(file.Export)
		f.pass(lease + 1)
		sweepAfter := func(d time.Duration) {
			time.Sleep(d)
			f.Sweep(t.Context(), func(locks.File) bool { return false })
		}
		sweepAfter(23 * time.Hour)
		f.holds("within the day", Counts{}, 1)
		sweepAfter(2 * time.Hour)
		f.holds("after it", Counts{}, 0)
	})
}

func TestRunKeepsTimeAndSweeps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		must.OK(t, f.connect("a").tryLock(file))
		go f.Run(t.Context(), func(locks.File) bool { return true })
		time.Sleep(lease*Tick + Tick/2)
		f.holds("at the first sweep", Counts{Clients: 1, Sessions: 1, States: 2}, 1)
		time.Sleep(lease * Tick)
		f.holds("at the second", Counts{}, 0)
	})
}

func TestAWaiterThatStopsAskingIsDropped(t *testing.T) {
	f := newFixture(t)
	a, b := f.connect("a"), f.connect("b")
	must.OK(t, a.tryLock(file))
	f.is("a lock that waits", must.ErrOf(b.lock(file, LockRequest{Waits: true})), wire.ErrDenied)
	f.pass(waiterLifetime, a, b)
	f.holds("while it may ask again", Counts{Clients: 2, Sessions: 2, States: 3, Waiters: 1}, 1)
	f.pass(1, a, b)
	f.holds("afterwards", Counts{Clients: 2, Sessions: 2, States: 3}, 1)
}
