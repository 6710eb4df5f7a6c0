//go:build linux

package fuse

import (
	"errors"
	"os/exec"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/internal/puppet"
	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/internal/workload"
	"github.com/nestfs/nestfs/test/must"
)

// inEachPairing runs a subtest for two mounts, and one for a single mount.
func inEachPairing(t *testing.T, test func(t *testing.T, a, b string)) {
	inContainer(t, func(t *testing.T) {
		_, a, b := twoMounts(t)
		t.Run("two mounts", func(t *testing.T) { test(t, a, b) })
		t.Run("one mount", func(t *testing.T) { test(t, a, a) })
	})
}

func expectBusy(t *testing.T, f puppet.File, kind puppet.Kind) {
	t.Helper()
	must.Is(t, "a lock that another has", f.Lock(kind), unix.EAGAIN)
}

// awaitFree takes a lock without queueing for it. The kernel tells of a file's last close only after it has returned.
func awaitFree(t *testing.T, f puppet.File, kind puppet.Kind) {
	t.Helper()
	rig.Eventually(t, 10*time.Second, func() error { return f.Lock(kind) })
}

func TestLocksExcludeWakeAndCarryData(t *testing.T) {
	inEachPairing(t, func(t *testing.T, a, b string) {
		forEachKind(t, func(t *testing.T, kind puppet.Kind, name string) { workload.Locks(t, kind, a+name, b+name) })
	})
}

func TestALockEndsWithItsHolder(t *testing.T) {
	inEachPairing(t, func(t *testing.T, a, b string) {
		for ending, end := range map[string]func(puppet.File) error{
			"close": puppet.File.Close,
			"death": func(f puppet.File) error { f.Kill(); return nil },
		} {
			t.Run(ending, func(t *testing.T) {
				forEachKind(t, func(t *testing.T, kind puppet.Kind, name string) {
					holder, next := puppet.Open(t, a+name), puppet.Open(t, b+name)
					must.OK(t, holder.Lock(kind), holder.Write("last words"))
					waiter := next.Block(func() error { return next.Await(kind) })
					must.OK(t, end(holder))
					workload.Woken(t, waiter)
					must.Equal(t, "what the next holder reads", must.Get(next.Read())(t), "last words")
				})
			})
		}
	})
}

func TestALockBelongsToAProcessOrToAnOpenFile(t *testing.T) {
	inEachPairing(t, func(t *testing.T, a, b string) {
		forEachKind(t, func(t *testing.T, kind puppet.Kind, name string) {
			holder, other := puppet.Open(t, a+name), puppet.Open(t, b+name)
			second := must.Get(holder.Open(a+name, unix.O_RDWR))(t)
			must.OK(t, holder.Lock(kind))

			t.Log("another process that closes the file frees nothing")
			must.OK(t, puppet.Open(t, a+name).Close())
			expectBusy(t, other, kind)

			if kind == puppet.POSIX {
				t.Log("the process has the lock through any descriptor, and loses it by closing any")
				must.OK(t, second.Lock(kind), second.Close(), other.Lock(kind))
				return
			}
			expectBusy(t, second, kind)
			must.OK(t, second.Close())
			expectBusy(t, other, kind)
			must.OK(t, holder.Close())
			awaitFree(t, other, kind)
		})
		t.Run("flock outlives the child that took it, and needs no right to write", func(t *testing.T) {
			must.Equal(t, "another's lock", rig.Sh(t, a,
				"touch inherited; exec 3<inherited; flock 3; flock -n "+b+"/inherited true || echo busy"), "busy")
		})
	})
}

func TestRangesAndTheirHolders(t *testing.T) {
	inEachPairing(t, func(t *testing.T, a, b string) {
		holder, other := puppet.Open(t, a+"/ranges"), puppet.Open(t, b+"/ranges")
		set := func(f puppet.File, lockType int16, start, length int64) error {
			return must.ErrOf(f.Fcntl(unix.F_SETLK, unix.Flock_t{Type: lockType, Start: start, Len: length}))
		}
		expectInTheWay := func(f puppet.File, offset int64, want unix.Flock_t) {
			t.Helper()
			for _, command := range []int{unix.F_GETLK, unix.F_OFD_GETLK} {
				got := must.Get(f.Fcntl(command, unix.Flock_t{Type: unix.F_WRLCK, Start: offset, Len: 1}))(t)
				got.Pid = 0 // a process on another machine has none
				must.Equal(t, "the lock that is in the way", got, want)
			}
		}
		must.OK(t, set(holder, unix.F_WRLCK, 100, 100), set(holder, unix.F_UNLCK, 140, 20),
			set(holder, unix.F_RDLCK, 1<<40, 0))
		expectInTheWay(other, 139, unix.Flock_t{Type: unix.F_WRLCK, Start: 100, Len: 40})
		expectInTheWay(other, 140, unix.Flock_t{Type: unix.F_UNLCK, Start: 140, Len: 1})
		expectInTheWay(other, 160, unix.Flock_t{Type: unix.F_WRLCK, Start: 160, Len: 40})
		expectInTheWay(other, 1<<50, unix.Flock_t{Type: unix.F_RDLCK, Start: 1 << 40})
		own := must.Get(holder.Fcntl(unix.F_GETLK, unix.Flock_t{Type: unix.F_WRLCK}))(t)
		must.Equal(t, "what a holder finds in its own way", own.Type, unix.F_UNLCK)

		must.OK(t, set(other, unix.F_WRLCK, 140, 20), set(other, unix.F_RDLCK, 1<<41, 1))
		must.Is(t, "a range that overlaps by a byte", set(other, unix.F_WRLCK, 199, 10), unix.EAGAIN)
		must.Is(t, "making a lock exclusive that another shares", set(holder, unix.F_WRLCK, 1<<40, 0), unix.EAGAIN)
		expectInTheWay(other, 1<<50, unix.Flock_t{Type: unix.F_RDLCK, Start: 1 << 40})
		must.OK(t, holder.Close(), other.Close())
	})
}

func TestAWaitForALockCanBeInterrupted(t *testing.T) {
	inEachPairing(t, func(t *testing.T, a, b string) {
		forEachKind(t, func(t *testing.T, kind puppet.Kind, name string) {
			holder, killed, patient := puppet.Open(t, a+name), puppet.Open(t, b+name), puppet.Open(t, b+name)
			must.OK(t, holder.Lock(kind))
			killed.Block(func() error { return killed.Await(kind) })
			waiter := patient.Block(func() error { return patient.Await(kind) })

			t.Log("a waiter that is killed gets nothing, and one that handles a signal goes on waiting")
			killed.Kill()
			patient.Disturb()
			time.Sleep(50 * time.Millisecond)
			must.Equal(t, "waits that have ended", len(waiter), 0)
			must.OK(t, holder.Unlock(kind))
			workload.Woken(t, waiter)
			must.OK(t, patient.Unlock(kind), holder.Lock(kind))
		})
		t.Run("by a timer", func(t *testing.T) {
			holder := puppet.Open(t, a+"/timer")
			must.OK(t, holder.Lock(puppet.Flock))
			exit, _ := errors.AsType[*exec.ExitError](rig.Shell(b, "flock -E 42 -w 0.2 timer true").Run())
			must.Equal(t, "flock gave up", exit != nil && exit.ExitCode() == 42, true)
			must.OK(t, holder.Unlock(puppet.Flock), holder.Lock(puppet.Flock), holder.Unlock(puppet.Flock))
		})
	})
}

func TestManyWaitersHoldUpNothingAndAllGetTheirTurn(t *testing.T) {
	inContainer(t, func(t *testing.T) {
		_, a, b := twoMounts(t)
		must.Equal(t, "the count", rig.Sh(t, a, `echo 0 >count; exec 3>lock; flock 3
			for i in $(seq 40); do for mnt in . `+b+`; do
				(cd $mnt; exec 3>lock; flock 3; echo $(($(<count) + 1)) >count) &
			done; done
			sleep 0.5; echo other files work >`+b+`/other; flock -u 3; wait; cat count`), "80")
	})
}

func TestALeaseIsRenewedUnlessTheMountIsSilent(t *testing.T) {
	if testing.Short() {
		t.Skip("the shortest lease is 10 s")
	}
	inContainer(t, func(t *testing.T) {
		s := serve(t, "--nfs4-lease=10s")
		idle, silent, other := s.mount(), s.mount(), s.mount()
		keeper, loser := puppet.Open(t, idle.Dir+"/kept"), puppet.Open(t, silent.Dir+"/lost")
		must.OK(t, keeper.Lock(puppet.POSIX))
		time.Sleep(time.Second) // so that its lease would end first
		must.OK(t, loser.Lock(puppet.POSIX))
		thaw := freeze(t, silent.PID())
		taker := puppet.Open(t, other.Dir+"/lost")
		rig.Eventually(t, time.Minute, func() error { return taker.Lock(puppet.POSIX) })
		must.OK(t, taker.Write("taken"), taker.Close())
		expectBusy(t, puppet.Open(t, other.Dir+"/kept"), puppet.POSIX)
		must.OK(t, keeper.Write("kept"), keeper.Close())

		t.Log("a program that has lost its lock is told, and cannot write under it")
		thaw()
		must.Is(t, "writing", errors.Join(loser.Write("late"), loser.Sync()), unix.EIO)
		loser.Kill()
		must.Equal(t, "the file", read(t, silent.Dir+"/lost"), "taken")
		again := puppet.Open(t, silent.Dir+"/lost")
		must.OK(t, again.Await(puppet.POSIX), again.Write("again"), again.Close())
	})
}
