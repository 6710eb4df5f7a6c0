//go:build linux

package locks

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/must"
)

// A slowDisk is a manager each of whose syncs lasts until the test ends it.
type slowDisk struct {
	*Manager
	t        *testing.T
	path     string
	outcomes chan error
}

func onSlowDisk(t *testing.T, test func(*testing.T, slowDisk)) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "journal")
		d := slowDisk{open(t, path), t, path, make(chan error)}
		d.journal.prepare()
		d.journal.syncFile = func(*os.File) error { return <-d.outcomes }
		defer close(d.outcomes)
		test(t, d)
	})
}

// endSync ends the sync that is running, and lets all settle.
func (d slowDisk) endSync(outcome error) {
	d.t.Helper()
	synctest.Wait()
	select {
	case d.outcomes <- outcome:
	default:
		d.t.Fatal("no sync is running")
	}
	synctest.Wait()
}

// A call runs beside the test.
type call chan error

var errRunning = errors.New("the call is still running")

// start runs a call as far as it can go.
func start(run func() error) call {
	c := make(call, 1)
	go func() { c <- run() }()
	synctest.Wait()
	return c
}

func (d slowDisk) startDurable(l Lock) call {
	return start(func() error { return d.take(File{}, l, true) })
}

func (c call) want(t *testing.T, want error) {
	t.Helper()
	got := errRunning
	select {
	case got = <-c:
	default:
	}
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestASyncHoldsUpNoOtherLock(t *testing.T) {
	onSlowDisk(t, func(t *testing.T, d slowDisk) {
		durable := d.startDurable(exclusive("a", 0))
		must.OK(t, d.try(File{}, exclusive("b", 1)))
		must.OK(t, d.Unlock(File{}, exclusive("b", 1), false))
		start(func() error { return d.try(File{}, exclusive("b", 0)) }).want(t, ErrConflict)
		durable.want(t, errRunning)
		d.endSync(nil)
		durable.want(t, nil)
		wantLocks(t, d.Manager, exclusive("a", 0))
	})
}

func TestCallsThatArriveDuringASyncShareTheNext(t *testing.T) {
	onSlowDisk(t, func(t *testing.T, d slowDisk) {
		must.OK(t, d.try(File{}, exclusive("c", 100)))
		must.OK(t, d.try(File{}, exclusive("d", 101)))
		first := d.startDurable(exclusive("a", 0))
		later := []call{
			start(func() error { return d.Unlock(File{}, exclusive("c", 100), true) }),
			start(func() error {
				d.Release(func(_ File, l Lock) bool { return l.Client == "d" })
				return nil
			}),
		}
		for i := range uint64(20) {
			later = append(later, d.startDurable(exclusive("b", 2+2*i)))
		}
		d.endSync(nil)
		first.want(t, nil)
		for _, c := range later {
			c.want(t, errRunning)
		}
		d.endSync(nil)
		for _, c := range later {
			c.want(t, nil)
		}
	})
}

func TestAWaiterIsGrantedADurableLockOnlyAfterItsSync(t *testing.T) {
	onSlowDisk(t, func(t *testing.T, d slowDisk) {
		must.OK(t, d.try(File{}, exclusive("a", 0)))
		request := d.Begin(File{}, exclusive("b", 0), true)
		defer request.End()
		waiter := start(func() error { return request.Wait(t.Context()) })
		must.OK(t, d.Unlock(File{}, exclusive("a", 0), false))
		synctest.Wait()
		waiter.want(t, errRunning)
		d.endSync(nil)
		waiter.want(t, nil)
	})
}

func TestALockWhoseSyncFailsLeavesWhatItsOwnerHeld(t *testing.T) {
	onSlowDisk(t, func(t *testing.T, d slowDisk) {
		held := exclusive("a", 0)
		must.OK(t, d.try(File{}, held))
		downgrade := d.startDurable(Lock{Owner: held.Owner, Last: 9})
		start(func() error { return d.try(File{}, Lock{Owner: Owner{Client: "b"}}) }).want(t, ErrConflict)
		d.endSync(unix.EIO)
		downgrade.want(t, unix.EIO)
		wantLocks(t, d.Manager, held)

		time.Sleep(repairPeriod)
		d.endSync(nil)
		wantLocks(t, open(t, d.path), held)
	})
}

func TestARetransmissionIsNotGrantedBeforeTheSyncOfItsOriginal(t *testing.T) {
	onSlowDisk(t, func(t *testing.T, d slowDisk) {
		original, again := d.startDurable(exclusive("a", 0)), d.startDurable(exclusive("a", 0))
		again.want(t, errRunning)
		d.endSync(nil)
		original.want(t, nil)
		again.want(t, nil)

		unlock := func() error { return d.Unlock(File{}, exclusive("a", 0), true) }
		original, again = start(unlock), start(unlock)
		again.want(t, errRunning)
		d.endSync(nil)
		original.want(t, nil)
		again.want(t, nil)
	})
}

func TestACallThatChangesNothingTakesNoSync(t *testing.T) {
	onSlowDisk(t, func(t *testing.T, d slowDisk) {
		first := d.startDurable(exclusive("a", 0))
		d.endSync(nil)
		first.want(t, nil)
		must.OK(t, d.try(File{}, exclusive("unsynced", 1)))

		d.startDurable(exclusive("a", 0)).want(t, nil)
		d.startDurable(exclusive("b", 0)).want(t, ErrConflict)
		start(func() error { return d.Unlock(File{}, exclusive("b", 0), true) }).want(t, nil)
		start(func() error {
			d.Release(func(File, Lock) bool { return false })
			return nil
		}).want(t, nil)
	})
}

func TestAnUnlockSharesItsSyncWithTheGrantThatItAllows(t *testing.T) {
	onSlowDisk(t, func(t *testing.T, d slowDisk) {
		must.OK(t, d.try(File{}, exclusive("a", 0)))
		request := d.Begin(File{}, exclusive("b", 0), true)
		defer request.End()
		waiter := start(func() error { return request.Wait(t.Context()) })
		unlock := start(func() error { return d.Unlock(File{}, exclusive("a", 0), true) })
		d.endSync(nil)
		unlock.want(t, nil)
		waiter.want(t, nil)
	})
}

func TestWhatFreesALockDuringItsSyncComesAfterIt(t *testing.T) {
	l := exclusive("a", 0)
	for name, free := range map[string]func(*Manager) error{
		"an unlock": func(m *Manager) error { return m.Unlock(File{}, l, true) },
		"a release": func(m *Manager) error {
			m.Release(func(File, Lock) bool { return true })
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			onSlowDisk(t, func(t *testing.T, d slowDisk) {
				lock := d.startDurable(l)
				freeing := start(func() error { return free(d.Manager) })
				d.endSync(nil)
				lock.want(t, nil)
				d.endSync(nil)
				freeing.want(t, nil)
				wantLocks(t, d.Manager)
				wantLocks(t, open(t, d.path))
			})
		})
	}
}

func TestARestartNoticeSparesANewLockThatIsBeingSynced(t *testing.T) {
	onSlowDisk(t, func(t *testing.T, d slowDisk) {
		l := exclusive("a", 0)
		must.OK(t, d.try(File{}, l))
		restarted := time.Now().UnixMilli()
		time.Sleep(time.Second)
		l.Last++
		lock := d.startDurable(l)
		notice := start(func() error {
			d.Release(func(_ File, l Lock) bool { return l.Asked <= restarted })
			return nil
		})
		d.endSync(nil)
		lock.want(t, nil)
		notice.want(t, nil)
		wantLocks(t, d.Manager, l)
		wantLocks(t, open(t, d.path), l)
	})
}

func TestChangesGoOnDuringARewriteAndOutliveIt(t *testing.T) {
	onSlowDisk(t, func(t *testing.T, d slowDisk) {
		must.OK(t, d.try(File{}, exclusive("a", 0)))
		d.journal.rewriteAt = 0
		rewriter := start(func() error { return d.try(File{}, exclusive("b", 1)) })
		must.OK(t, d.try(File{}, exclusive("c", 2)))
		must.OK(t, d.Unlock(File{}, exclusive("a", 0), false))
		wantLocks(t, open(t, d.path), exclusive("c", 2))
		d.endSync(nil)
		rewriter.want(t, nil)
		wantLocks(t, open(t, d.path), exclusive("b", 1), exclusive("c", 2))
	})
}
