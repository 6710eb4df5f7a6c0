//go:build linux

package volume

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/test/must"
)

func (f *fixture) names(dir inode.Ref) string {
	f.t.Helper()
	names, _, err := f.page(dir, 0, 100)
	must.OK(f.t, err)
	slices.Sort(names)
	return strings.Join(names, " ")
}

func TestChangesGoOnWhileADirectoryIsRead(t *testing.T) {
	f := open(t, &fixture{})
	dir := f.dir(inode.Root, "d")
	f.file(dir, "removed")
	f.file(dir, "old")
	// The second read finds the end, so by then the listing has taken the old names.
	reads := 0
	f.beforeRead.Store(new(func(string) error {
		reads++
		if reads == 2 {
			f.dir(inode.Root, "beside")
			f.file(dir, "made")
			must.Get(f.Remove(dir, "removed", false))(t)
			must.OK(t, must.ErrOf2(f.Rename(dir, "old", dir, "new")))
		}
		return nil
	}))
	must.Equal(t, "names", f.names(dir), "made new")
}

func TestTwoListersShareOneRead(t *testing.T) {
	f := open(t, &fixture{})
	dir := f.dir(inode.Root, "d")
	f.file(dir, "f")
	read := f.stall(&f.beforeRead, f.path("d"))
	first := must.Background(func() error { return must.ErrOf2(f.page(dir, 0, 9)) })
	must.Receive(t, "the read", read.reached)
	f.beforeRead.Store(new(func(string) error { return nil }))
	w, visited := newWaiter(), 0
	second := must.Background(func() error {
		return must.ErrOf2(f.volume.Enter(Terms{Waiter: w}).ReadDir(dir, 0, func(DirEntry) bool {
			visited++
			return true
		}))
	})
	must.Receive(t, "the second to say that it waits", w.detached)
	read.resume()
	must.OK(t, must.Receive(t, "the first", first))
	must.OK(t, must.Receive(t, "the second", second))
	must.Equal(t, "entries", visited, 3)
}

func TestAListingUnderWayIsNotReadAgainForOurOwnChanges(t *testing.T) {
	f := open(t, &fixture{})
	for i := range 20 {
		f.file(inode.Root, fmt.Sprint(i))
	}
	_, cookie, err := f.page(inode.Root, 0, 1)
	must.OK(t, err)
	f.beforeRead.Store(new(func(string) error { return unix.EIO }))
	for i := 0; cookie != 0; i++ {
		f.file(inode.Root, fmt.Sprint("new", i))
		f.pool.nextEpoch()
		_, cookie, err = f.page(inode.Root, cookie, 5)
		must.OK(t, err)
	}
}

func TestAListingThatWasSlowToReadIsNotTakenForIdle(t *testing.T) {
	f := open(t, &fixture{})
	f.file(inode.Root, "a")
	f.file(inode.Root, "b")
	f.beforeRead.Store(new(func(string) error {
		for range 2 * idleEpochs {
			f.pool.nextEpoch()
		}
		return nil
	}))
	_, cookie, err := f.page(inode.Root, 0, 1)
	must.OK(t, err)
	f.pool.nextEpoch()
	f.beforeRead.Store(new(func(string) error { return unix.EIO }))
	must.OK(t, must.ErrOf2(f.page(inode.Root, cookie, 1)))
}

func TestAFailedReadIsNotKept(t *testing.T) {
	f := open(t, &fixture{})
	must.OK(t, os.WriteFile(f.path("f"), nil, 0o600))
	f.beforeRead.Store(new(func(string) error { return unix.EIO }))
	must.Is(t, "the listing", must.ErrOf2(f.page(inode.Root, 0, 9)), unix.EIO)
	f.beforeRead.Store(nil)
	must.Equal(t, "names", f.names(inode.Root), "f")
}
