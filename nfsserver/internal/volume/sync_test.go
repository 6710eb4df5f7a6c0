//go:build linux

package volume

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/test/must"
)

func TestAChangeIsSyncedThoughItsAttributesCannotBeRead(t *testing.T) {
	f := open(t, &fixture{})
	ref := f.file(inode.Root, "f")
	file := must.Get(f.openFile(ref))(t)
	defer file.Release()
	defer func(fd int) { file.FD = fd }(file.FD)
	f.beforeSync.Store(new(func(string) error { return unix.EIO }))
	_, err := f.change(plan{target: inode.Some(ref)}, func(ch *change) error {
		err := ch.write(0, []byte("data"))
		file.FD = -1 // statx fails from now on
		return err
	})
	must.Is(t, "the outcome, which is the sync's", err, unix.EIO)
}

func TestARenameFailsIfAnotherCallersSyncMetItsFailure(t *testing.T) {
	f := open(t, &fixture{})
	f.file(inode.Root, "old")
	_, err := f.change(plan{dir: inode.Some(inode.Root), toDir: inode.Some(inode.Root)}, func(ch *change) error {
		err := ch.rename("old", "new")
		f.beforeSync.Store(new(func(string) error { return unix.EIO }))
		_ = ch.dir.Sync() // the other caller's
		f.beforeSync.Store(nil)
		return err
	})
	must.Is(t, "the rename", err, unix.EIO)
}
