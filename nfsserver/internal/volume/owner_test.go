//go:build linux

package volume

import (
	"os"
	"os/signal"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/check"
	"github.com/nestfs/nestfs/test/must"
)

// withoutPrivilege is background, on a thread that has no capabilities. The thread ends with it.
func withoutPrivilege(do func() error) <-chan error {
	return check.Background(func() error {
		runtime.LockOSThread()
		var none [2]unix.CapUserData
		if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
			return err
		}
		return do()
	})
}

// writeOnlyFile makes the file f, which its owner may not read, and returns it with a descriptor.
func (f *fixture) writeOnlyFile() (inode.Ref, *os.File) {
	ref := f.file(inode.Root, "f")
	f.closeFiles()
	held := check.Get(os.Open(f.path("f")))(f.t)
	f.t.Cleanup(func() { held.Close() })
	must.OK(f.t, held.Chmod(0o200))
	return ref, held
}

// stallWidenedRead stops an unprivileged READ of f while the mode is widened: a
// lease holds up the second open, and not the first, which the mode refuses.
func (f *fixture) stallWidenedRead() (ref inode.Ref, finish func()) {
	t := f.t
	ref, held := f.writeOnlyFile()
	contested := make(chan os.Signal, 1)
	signal.Notify(contested, unix.SIGIO)
	defer signal.Stop(contested)
	check.Get(unix.FcntlInt(held.Fd(), unix.F_SETLEASE, unix.F_WRLCK))(t)
	read := withoutPrivilege(func() error {
		r, err := f.OpenReader(ref)
		if err == nil {
			r.Close()
		}
		return err
	})
	check.Within(t, "the open", contested)
	return ref, func() {
		check.Get(unix.FcntlInt(held.Fd(), unix.F_SETLEASE, unix.F_UNLCK))(t)
		must.OK(t, check.Within(t, "the read", read))
	}
}

func (f *fixture) modeOnDisk(name string) os.FileMode {
	return check.Get(os.Stat(f.path(name)))(f.t).Mode()
}

func TestAChmodDuringAWidenedReadHolds(t *testing.T) {
	t.Run("by a caller", func(t *testing.T) {
		f := open(t, &fixture{config: Config{Durability: None}}) // or opening the file to sync it would wait too
		ref, finish := f.stallWidenedRead()
		chmod := check.Background(func() error { return check.ErrOf(f.SetAttr(ref, inode.Settings{Mode: inode.Some[uint32](0o640)}, nil)) })
		for range 1000 { // so that it has got as far as it can, as a rule
			runtime.Gosched()
		}
		finish()
		must.OK(t, check.Within(t, "the chmod", chmod))
		check.Equal(t, "the mode", f.modeOnDisk("f"), 0o640)
	})
	t.Run("directly on the disk", func(t *testing.T) {
		f := open(t, &fixture{})
		_, finish := f.stallWidenedRead()
		must.OK(t, os.Chmod(f.path("f"), 0o640))
		finish()
		check.Equal(t, "the mode", f.modeOnDisk("f"), 0o640)
	})
}

// The kernel clears setuid at a write, and putting the old mode back would set it again.
func TestAModeIsNotWidenedWhileTheFileCanBeWritten(t *testing.T) {
	f := open(t, &fixture{})
	ref, _ := f.writeOnlyFile()
	file := check.Get(f.open(ref))(t)
	defer file.release()
	must.OK(t, check.Within(t, "the writer", withoutPrivilege(func() error { return check.ErrOf(file.forWriting()) })))

	events := check.Get(unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC))(t)
	defer unix.Close(events)
	check.Get(unix.InotifyAddWatch(events, f.path("f"), unix.IN_ATTRIB))(t)
	// This reader had looked for a writer's descriptor just before there was one.
	late := withoutPrivilege(func() error { return check.ErrOf(file.reopen(&file.reader, unix.O_RDONLY)) })
	must.OK(t, check.Within(t, "the reader", late))
	check.Is(t, "looking for a chmod", check.ErrOf(unix.Read(events, make([]byte, 4096))), unix.EAGAIN)
}

func TestNobodySeesAWidenedMode(t *testing.T) {
	f := open(t, &fixture{})
	ref, finish := f.stallWidenedRead()
	check.Equal(t, "on the disk", f.modeOnDisk("f"), 0o600)
	check.Equal(t, "by its Ref", check.Get(f.Stat(ref))(t).Mode&0o7777, 0o200)
	entry, _, err := f.Lookup(inode.Root, "f")
	must.OK(t, err)
	check.Equal(t, "by its name", entry.Attr.Mode&0o7777, 0o200)
	copied := t.TempDir() + "/copy"
	check.Get(f.volume.CopyTo(t.Context(), copied, nil))(t)
	check.Equal(t, "in a copy", check.Get(os.Stat(copied+"/f"))(t).Mode(), 0o200)
	finish()
	check.Equal(t, "on the disk, afterwards", f.modeOnDisk("f"), 0o200)
}

func TestWithoutPrivilegeTheServersFilesAreShownAsTheCallers(t *testing.T) {
	f := open(t, &fixture{})
	ours, others, user := inode.Attr{UID: 1000, GID: 100}, inode.Attr{UID: 5, GID: 6}, Cred{UID: 7, GID: 8}
	for _, c := range []struct {
		rule       string
		privileged bool
		caller     Cred
		file       inode.Attr
		want       [2]uint32
	}{
		{"a user owns what the server does", false, user, ours, [2]uint32{7, 8}},
		{"and nothing else", false, user, others, [2]uint32{5, 6}},
		{"root needs no such help", false, Cred{}, ours, [2]uint32{1000, 100}},
		{"nor does the server's own user", false, Cred{UID: 1000, GID: 8}, ours, [2]uint32{1000, 100}},
		{"real owners are shown as they are", true, user, ours, [2]uint32{1000, 100}},
	} {
		f.pool.self.Cred, f.pool.self.privileged = Cred{UID: 1000, GID: 100}, c.privileged
		uid, gid := f.volume.Enter(Terms{Cred: c.caller}).ShownOwner(&c.file)
		if got := [2]uint32{uid, gid}; got != c.want {
			t.Errorf("%s: got %v, want %v", c.rule, got, c.want)
		}
	}
}
