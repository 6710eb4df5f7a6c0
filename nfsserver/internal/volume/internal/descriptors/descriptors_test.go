//go:build linux

package descriptors

import (
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/clock"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/index"
	"github.com/nestfs/nestfs/test/must"
)

// A fixture is a group whose syncs are counted, and fail as the test says.
type fixture struct {
	Group
	t       *testing.T
	syncs   int
	syncErr error
}

func open(t *testing.T) *fixture {
	f := &fixture{t: t}
	f.Failed = func(string, error) {}
	f.Cache = New(&clock.Clock{}, &disk.SlowCalls{Fsync: func(int) error {
		f.syncs++
		return f.syncErr
	}})
	t.Cleanup(f.CloseAll)
	return f
}

// file returns a new file, acquired.
func (f *fixture) file(mode os.FileMode) *File {
	path := f.t.TempDir() + "/f"
	must.OK(f.t, os.WriteFile(path, nil, mode))
	return f.Insert(&index.Node{}, must.Get(disk.OpenPath(unix.AT_FDCWD, path))(f.t), false)
}

func TestCallersThatArriveDuringASyncShareTheNext(t *testing.T) {
	f := open(t)
	file := f.file(0o600)
	defer file.Release()
	first, second := file.nextSync(), file.nextSync()
	must.OK(t, file.awaitSync(first))
	must.OK(t, file.awaitSync(second))
	must.Equal(t, "syncs for two that arrived before one began", f.syncs, 1)
	must.OK(t, file.Sync())
	must.Equal(t, "syncs, with one that came later", f.syncs, 2)
}

func TestALaterSyncDoesNotHideTheFailureOfASharedOne(t *testing.T) {
	f := open(t)
	file := f.file(0o600)
	defer file.Release()
	wanted := file.nextSync()
	f.syncErr = unix.EIO
	must.Is(t, "the caller that made the sync", file.Sync(), unix.EIO)
	f.syncErr = nil
	must.OK(t, file.Sync())
	must.Is(t, "the caller that shared it", file.awaitSync(wanted), unix.EIO)
	must.Equal(t, "changes of the verifier", f.Verifier.Load(), 1)
}

// The kernel clears setuid at a write, and putting the old mode back would set it again.
func TestAModeIsNotWidenedWhileTheFileCanBeWritten(t *testing.T) {
	file := open(t).file(0o200)
	defer file.Release()
	writer := must.WithoutPrivilege(func() error { return must.ErrOf(file.ForWriting()) })
	must.OK(t, must.Receive(t, "the writer", writer))

	events := must.Get(unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC))(t)
	defer unix.Close(events)
	must.Get(unix.InotifyAddWatch(events, disk.ProcPath(file.FD), unix.IN_ATTRIB))(t)
	// This reader had looked for a writer's descriptor just before there was one.
	late := must.WithoutPrivilege(func() error { return must.ErrOf(file.reopen(&file.reader, unix.O_RDONLY)) })
	must.OK(t, must.Receive(t, "the reader", late))
	must.Is(t, "looking for a chmod", must.ErrOf(unix.Read(events, make([]byte, 4096))), unix.EAGAIN)
}

func TestADeletedFileGivesBackItsDirtyPlace(t *testing.T) {
	f := open(t)
	file := f.file(0o600)
	file.SetDirty(true)
	must.Equal(t, "dirty files", f.Cache.dirty.Load(), 1)
	f.Cache.Retire(file.Node)
	file.Release()
	must.Equal(t, "dirty files, afterwards", f.Cache.dirty.Load()+f.dirty.Load(), 0)
}

func TestOnlyIdleAndCleanFilesMakeRoom(t *testing.T) {
	f := open(t)
	held, dirty, clean := f.file(0o600), f.file(0o600), f.file(0o600)
	defer held.Release()
	dirty.SetDirty(true)
	dirty.Release()
	clean.Release()
	for range maxFiles {
		f.file(0o600).Release()
	}
	isOpen := func(file *File) bool { return f.Cache.byNode[file.Node] == file }
	must.Equal(t, "which stay", fmt.Sprint(isOpen(held), isOpen(dirty), isOpen(clean)), "true true false")
	must.Equal(t, "open files", len(f.Cache.byNode), maxFiles)
	must.Equal(t, "syncs", f.syncs, 0)
}

func TestTheLastDirtyPlacesAreKeptForOtherGroups(t *testing.T) {
	fill := func(f *fixture) (places int) {
		for ; ; places++ {
			file := f.file(0o600)
			mayStay := file.MayStayDirty()
			file.SetDirty(mayStay)
			file.Release()
			if !mayStay {
				return places
			}
		}
	}
	first := open(t)
	must.Equal(t, "the first group's", fill(first), manyDirty)
	for taken := manyDirty; taken <= maxDirty; taken += dirtyShare {
		other := &fixture{t: t, Group: Group{Cache: first.Cache}}
		t.Cleanup(other.CloseAll)
		must.Equal(t, "another's", fill(other), min(dirtyShare, maxDirty-taken))
	}
}
