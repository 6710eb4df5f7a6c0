//go:build linux

package volume

import (
	"os"
	"os/signal"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/must"
)

// withoutPrivilege is background, on a thread that has no capabilities. The thread ends with it.
func withoutPrivilege(do func() error) <-chan error {
	return background(func() error {
		runtime.LockOSThread()
		var none [2]unix.CapUserData
		if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
			return err
		}
		return do()
	})
}

// writeOnlyFile makes the file f, which its owner may not read, and returns it with a descriptor.
func (f *fixture) writeOnlyFile() (Ref, *os.File) {
	ref := f.file(Root, "f")
	f.closeFiles()
	held := get(os.Open(f.path("f")))(f.t)
	f.t.Cleanup(func() { held.Close() })
	must.OK(f.t, held.Chmod(0o200))
	return ref, held
}

// stallWidenedRead stops an unprivileged READ of f while the mode is widened: a
// lease holds up the second open, and not the first, which the mode refuses.
func (f *fixture) stallWidenedRead() (ref Ref, finish func()) {
	t := f.t
	ref, held := f.writeOnlyFile()
	contested := make(chan os.Signal, 1)
	signal.Notify(contested, unix.SIGIO)
	defer signal.Stop(contested)
	get(unix.FcntlInt(held.Fd(), unix.F_SETLEASE, unix.F_WRLCK))(t)
	read := withoutPrivilege(func() error {
		r, err := f.OpenReader(ref)
		if err == nil {
			r.Close()
		}
		return err
	})
	within(t, "the open", contested)
	return ref, func() {
		get(unix.FcntlInt(held.Fd(), unix.F_SETLEASE, unix.F_UNLCK))(t)
		must.OK(t, within(t, "the read", read))
	}
}

func (f *fixture) modeOnDisk(name string) os.FileMode { return get(os.Stat(f.path(name)))(f.t).Mode() }

func TestAChmodDuringAWidenedReadHolds(t *testing.T) {
	t.Run("by a caller", func(t *testing.T) {
		f := open(t, &fixture{config: Config{Durability: None}}) // or opening the file to sync it would wait too
		ref, finish := f.stallWidenedRead()
		chmod := background(func() error { return errOf(f.SetAttr(ref, Settings{Mode: Some[uint32](0o640)}, nil)) })
		for range 1000 { // so that it has got as far as it can, as a rule
			runtime.Gosched()
		}
		finish()
		must.OK(t, within(t, "the chmod", chmod))
		equal(t, "the mode", f.modeOnDisk("f"), 0o640)
	})
	t.Run("directly on the disk", func(t *testing.T) {
		f := open(t, &fixture{})
		_, finish := f.stallWidenedRead()
		must.OK(t, os.Chmod(f.path("f"), 0o640))
		finish()
		equal(t, "the mode", f.modeOnDisk("f"), 0o640)
	})
}

// The kernel clears setuid at a write, and putting the old mode back would set it again.
func TestAModeIsNotWidenedWhileTheFileCanBeWritten(t *testing.T) {
	f := open(t, &fixture{})
	ref, _ := f.writeOnlyFile()
	file := get(f.open(ref))(t)
	defer file.release()
	must.OK(t, within(t, "the writer", withoutPrivilege(func() error { return errOf(file.forWriting()) })))

	events := get(unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC))(t)
	defer unix.Close(events)
	get(unix.InotifyAddWatch(events, f.path("f"), unix.IN_ATTRIB))(t)
	// This reader had looked for a writer's descriptor just before there was one.
	late := withoutPrivilege(func() error { return errOf(file.reopen(&file.reader, unix.O_RDONLY)) })
	must.OK(t, within(t, "the reader", late))
	is(t, "looking for a chmod", errOf(unix.Read(events, make([]byte, 4096))), unix.EAGAIN)
}

func TestNobodySeesAWidenedMode(t *testing.T) {
	f := open(t, &fixture{})
	ref, finish := f.stallWidenedRead()
	equal(t, "on the disk", f.modeOnDisk("f"), 0o600)
	equal(t, "by its Ref", get(f.Stat(ref))(t).Mode&0o7777, 0o200)
	entry, _, err := f.Lookup(Root, "f")
	must.OK(t, err)
	equal(t, "by its name", entry.Attr.Mode&0o7777, 0o200)
	copied := t.TempDir() + "/copy"
	get(f.volume.CopyTo(t.Context(), copied, nil))(t)
	equal(t, "in a copy", get(os.Stat(copied+"/f"))(t).Mode(), 0o200)
	finish()
	equal(t, "on the disk, afterwards", f.modeOnDisk("f"), 0o200)
}

func TestWithoutPrivilegeTheServersFilesAreShownAsTheCallers(t *testing.T) {
	f := open(t, &fixture{})
	ours, others, user := Attr{UID: 1000, GID: 100}, Attr{UID: 5, GID: 6}, Cred{UID: 7, GID: 8}
	for _, c := range []struct {
		rule       string
		privileged bool
		caller     Cred
		file       Attr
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
