//go:build linux

package volume

import (
	"context"
	"errors"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/must"
)

func everyChange(c Call, file Ref) []func() error {
	return []func() error{
		func() error { return errOf2(c.Write(file, 0, []byte("x"), false)) },
		func() error { return errOf(c.SetAttr(file, Settings{Mode: Some[uint32](0o640)}, nil)) },
		func() error { return errOf2(c.Create(Root, "made", Spec{Type: unix.S_IFDIR})) },
		func() error { return errOf2(c.Link(file, Root, "linked")) },
		func() error { return errOf2(c.Rename(Root, "old", Root, "new")) },
		func() error { return errOf(c.Remove(Root, "removed", false)) },
	}
}

func TestAHoldDelaysEveryChangeAndNothingElse(t *testing.T) {
	f := open(t, &fixture{})
	file := f.file(Root, "f")
	f.file(Root, "old")
	f.file(Root, "removed")
	dirBefore, fileBefore := get(f.Stat(Root))(t), get(f.Stat(file))(t)
	var outcomes []<-chan error
	must.OK(t, f.volume.Hold(t.Context(), func() {
		for i := range everyChange(f.Call, file) {
			w := newWaiter()
			outcomes = append(outcomes, background(everyChange(f.volume.Enter(Terms{Waiter: w}), file)[i]))
			within(t, "the change to say that it waits", w.detached)
		}
		equal(t, "the directory", get(f.Stat(Root))(t), dirBefore)
		equal(t, "the file", get(f.Stat(file))(t), fileBefore)
		must.OK(t, errOf2(f.Commit(file)))
	}))
	for _, outcome := range outcomes {
		must.OK(t, within(t, "a change", outcome))
	}
}

func TestAHoldDoesNotWaitForASync(t *testing.T) {
	f := open(t, &fixture{})
	file := f.file(Root, "f")
	sync := f.stall(&f.beforeSync, f.path("f"))
	written := background(func() error { return f.write(file, 0, 5, true) })
	within(t, "the sync", sync.reached)
	must.OK(t, f.volume.Hold(t.Context(), func() { equal(t, "the size", get(os.Stat(f.path("f")))(t).Size(), 5) }))
	sync.resume()
	must.OK(t, within(t, "the write", written))
}

func TestAGateDrainsAndEveryWaitAtItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g gate
		enter := func() error { return g.enter(func() bool { return true }) }
		must.OK(t, enter())
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		is(t, "a hold beside a change", g.hold(ctx, func() { t.Error("it ran") }), context.DeadlineExceeded)

		holders := 0
		hold := func() error {
			return g.hold(t.Context(), func() {
				holders++
				defer func() { holders-- }()
				if err := enter(); err != unix.EAGAIN || holders != 1 {
					t.Errorf("a change got %v during %d holds", err, holders)
				}
			})
		}
		first, second := background(hold), background(hold)
		synctest.Wait()
		g.leave()
		must.OK(t, errors.Join(<-first, <-second, enter()))
	})
}

func TestReadOnlyTermsRefuseEveryChange(t *testing.T) {
	f := open(t, &fixture{})
	file := f.file(Root, "f")
	c := f.volume.Enter(Terms{ReadOnly: true})
	for _, change := range everyChange(c, file) {
		is(t, "a change", change(), unix.EROFS)
	}
	perm, _, err := c.Access(file)
	must.OK(t, err)
	equal(t, "access", perm, MayRead)
}

func TestWritesThatWaitForAWalkLeaveRoomForOtherVolumes(t *testing.T) {
	f := open(t, &fixture{})
	file := f.file(Root, "f")
	f.kill()
	walk := f.stallWalk()
	const writers, size = 64, 1 << 20
	const seated = maxSeats / (1 + size/bytesPerSeat)
	outcomes, data := make(chan error), make([]byte, size)
	for range writers {
		c := f.volume.Enter(Terms{Waiter: newWaiter()})
		go func() { outcomes <- errOf2(c.Write(file, 0, data, false)) }()
	}
	for range writers - seated {
		is(t, "a write without a seat", within(t, "a refusal", outcomes), unix.EAGAIN)
	}
	other := f.neighbour()
	must.OK(t, other.write(other.file(Root, "f"), 0, size, true))
	walk.resume()
	for range seated {
		must.OK(t, within(t, "a write that waited", outcomes))
	}
	equal(t, "all seats are free", f.pool.seats.TryAcquire(maxSeats), true)
}

func TestAWaitForATaskEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := Call{volume: &Volume{pool: get(newPool(time.Now, slowCalls{}))(t)}, waiter: newWaiter()}
		endless, began := newTask(), time.Now()
		is(t, "a task that never ends", c.wait(&endless, nil), unix.EAGAIN)
		equal(t, "the wait", time.Since(began), briefWait+maxWait)
		must.OK(t, c.wait(&endless, func() bool { return true }))
	})
}
