//go:build linux

package volume

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/test/must"
)

// The builder takes itself for another user, so only its verification finds that
// the file needs a chown, which the kernel then refuses.
func TestAFileThatFailsVerificationIsNotLeftBehind(t *testing.T) {
	other := Cred{UID: uint32(os.Geteuid()) + 1, GID: uint32(os.Getegid())}
	for way, mtime := range map[string]inode.Option[inode.Time]{
		"made in place": {}, "staged": inode.Some(inode.Time{Sec: 1}),
	} {
		for kind, spec := range map[string]Spec{
			"a file":      {Type: unix.S_IFREG},
			"a directory": {Type: unix.S_IFDIR},
			"a symlink":   {Type: unix.S_IFLNK, Target: "nowhere"},
		} {
			t.Run(kind+" "+way, func(t *testing.T) {
				dir := t.TempDir()
				dirFD := must.Get(disk.OpenDir(dir))(t)
				defer unix.Close(dirFD)
				b := builder{
					self: &identity{Cred: other, privileged: true}, dirFD: dirFD, dir: &inode.Attr{}, spec: &spec,
					settings: inode.Settings{UID: inode.Some(other.UID), GID: inode.Some(other.GID), Mtime: mtime},
				}
				built := must.WithoutPrivilege(func() error { return must.ErrOf2(b.build("new")) })
				must.Is(t, "building", must.Receive(t, "the builder", built), unix.EPERM)
				must.Equal(t, "names left", len(must.Get(os.ReadDir(dir))(t)), 0)
			})
		}
	}
}
