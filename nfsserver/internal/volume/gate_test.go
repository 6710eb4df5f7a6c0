//go:build linux

package volume

import (
	"os"
	"testing"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/wait"
	"github.com/nestfs/nestfs/test/must"
)

func everyChange(c Call, file inode.Ref) []func() error {
	return []func() error{
		func() error { return must.ErrOf2(c.Write(file, 0, []byte("x"), false)) },
		func() error {
			return must.ErrOf(c.SetAttr(file, inode.Settings{Mode: inode.Some[uint32](0o640)}, nil))
		},
		func() error { return must.ErrOf2(c.Create(inode.Root, "made", Spec{Type: unix.S_IFDIR})) },
		func() error { return must.ErrOf2(c.Link(file, inode.Root, "linked")) },
		func() error { return must.ErrOf2(c.Rename(inode.Root, "old", inode.Root, "new")) },
		func() error { return must.ErrOf(c.Remove(inode.Root, "removed", false)) },
	}
}

func TestAHoldDelaysEveryChangeAndNothingElse(t *testing.T) {
	f := open(t, &fixture{})
	file := f.file(inode.Root, "f")
	f.file(inode.Root, "old")
	f.file(inode.Root, "removed")
	dirBefore, fileBefore := must.Get(f.Stat(inode.Root))(t), must.Get(f.Stat(file))(t)
	var outcomes []<-chan error
	must.OK(t, f.volume.gate.Hold(t.Context(), func() {
		for i := range everyChange(f.Call, file) {
			w := newWaiter()
			outcomes = append(outcomes, must.Background(everyChange(f.volume.Enter(Terms{Waiter: w}), file)[i]))
			must.Receive(t, "the change to say that it waits", w.detached)
		}
		must.Equal(t, "the directory", must.Get(f.Stat(inode.Root))(t), dirBefore)
		must.Equal(t, "the file", must.Get(f.Stat(file))(t), fileBefore)
		must.OK(t, must.ErrOf2(f.Commit(file)))
	}))
	for _, outcome := range outcomes {
		must.OK(t, must.Receive(t, "a change", outcome))
	}
}

func TestAHoldDoesNotWaitForASync(t *testing.T) {
	f := open(t, &fixture{})
	file := f.file(inode.Root, "f")
	sync := f.stall(&f.beforeSync, f.path("f"))
	written := must.Background(func() error { return f.write(file, 0, 5, true) })
	must.Receive(t, "the sync", sync.reached)
	must.OK(t, f.volume.gate.Hold(t.Context(), func() {
		must.Equal(t, "the size", must.Get(os.Stat(f.path("f")))(t).Size(), 5)
	}))
	sync.resume()
	must.OK(t, must.Receive(t, "the write", written))
}

func TestReadOnlyTermsRefuseEveryChange(t *testing.T) {
	f := open(t, &fixture{})
	file := f.file(inode.Root, "f")
	c := f.volume.Enter(Terms{ReadOnly: true})
	for _, change := range everyChange(c, file) {
		must.Is(t, "a change", change(), unix.EROFS)
	}
	perm, _, err := c.Access(file)
	must.OK(t, err)
	must.Equal(t, "access", perm, MayRead)
}

func TestWritesThatWaitForAWalkLeaveRoomForOtherVolumes(t *testing.T) {
	f := open(t, &fixture{})
	file := f.file(inode.Root, "f")
	f.kill()
	walk := f.stallWalk()
	const writers, size = 64, 1 << 20
	like, seated := wait.Patience{Waiter: newWaiter(), Seats: semaphore.NewWeighted(wait.MaxSeats), Payload: size}, 0
	for like.TakeSeat() {
		seated++
	}
	outcomes, data := make(chan error), make([]byte, size)
	for range writers {
		c := f.volume.Enter(Terms{Waiter: newWaiter()})
		go func() { outcomes <- must.ErrOf2(c.Write(file, 0, data, false)) }()
	}
	for range writers - seated {
		must.Is(t, "a write without a seat", must.Receive(t, "a refusal", outcomes), unix.EAGAIN)
	}
	other := f.neighbour()
	must.OK(t, other.write(other.file(inode.Root, "f"), 0, size, true))
	walk.resume()
	for range seated {
		must.OK(t, must.Receive(t, "a write that waited", outcomes))
	}
	must.Equal(t, "all seats are free", f.pool.seats.TryAcquire(wait.MaxSeats), true)
}
