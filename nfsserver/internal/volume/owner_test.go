//go:build linux

package volume

import (
	"os"
	"os/signal"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/test/must"
)

// writeOnlyFile makes the file f, which its owner may not read, and returns it with a descriptor.
func (f *fixture) writeOnlyFile() (inode.Ref, *os.File) {
	ref := f.file(inode.Root, "f")
	f.closeFiles()
	held := must.Get(os.Open(f.path("f")))(f.t)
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
	must.Get(unix.FcntlInt(held.Fd(), unix.F_SETLEASE, unix.F_WRLCK))(t)
	read := must.WithoutPrivilege(func() error {
		r, err := f.OpenReader(ref)
		if err == nil {
			r.Close()
		}
		return err
	})
	must.Receive(t, "the open", contested)
	return ref, func() {
		must.Get(unix.FcntlInt(held.Fd(), unix.F_SETLEASE, unix.F_UNLCK))(t)
		must.OK(t, must.Receive(t, "the read", read))
	}
}

func (f *fixture) modeOnDisk(name string) os.FileMode {
	return must.Get(os.Stat(f.path(name)))(f.t).Mode()
}

func TestAChmodDuringAWidenedReadHolds(t *testing.T) {
	t.Run("by a caller", func(t *testing.T) {
		f := open(t, &fixture{config: Config{Durability: None}}) // or opening the file to sync it would wait too
		ref, finish := f.stallWidenedRead()
		chmod := must.Background(func() error { return f.chmod(ref, 0o640) })
		for range 1000 { // so that it has got as far as it can, as a rule
			runtime.Gosched()
		}
		finish()
		must.OK(t, must.Receive(t, "the chmod", chmod))
		must.Equal(t, "the mode", f.modeOnDisk("f"), 0o640)
	})
	t.Run("directly on the disk", func(t *testing.T) {
		f := open(t, &fixture{})
		_, finish := f.stallWidenedRead()
		must.OK(t, os.Chmod(f.path("f"), 0o640))
		finish()
		must.Equal(t, "the mode", f.modeOnDisk("f"), 0o640)
	})
}

func TestNobodySeesAWidenedMode(t *testing.T) {
	f := open(t, &fixture{})
	ref, finish := f.stallWidenedRead()
	must.Equal(t, "on the disk", f.modeOnDisk("f"), 0o600)
	must.Equal(t, "by its Ref", must.Get(f.Stat(ref))(t).Mode&0o7777, 0o200)
	entry, _, err := f.Lookup(inode.Root, "f")
	must.OK(t, err)
	must.Equal(t, "by its name", entry.Attr.Mode&0o7777, 0o200)
	copied := t.TempDir() + "/copy"
	must.Get(f.volume.CopyTo(t.Context(), copied, nil))(t)
	must.Equal(t, "in a copy", must.Get(os.Stat(copied+"/f"))(t).Mode(), 0o200)
	finish()
	must.Equal(t, "on the disk, afterwards", f.modeOnDisk("f"), 0o200)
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
