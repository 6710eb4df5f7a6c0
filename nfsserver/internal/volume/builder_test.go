//go:build linux

package volume

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// The builder takes itself for another user, so only its verification finds that
// the file needs a chown, which the kernel then refuses.
func TestAFileThatFailsVerificationIsNotLeftBehind(t *testing.T) {
	other := Cred{UID: uint32(os.Geteuid()) + 1, GID: uint32(os.Getegid())}
	for way, mtime := range map[string]Option[Time]{"made in place": {}, "staged": Some(Time{Sec: 1})} {
		for kind, spec := range map[string]Spec{
			"a file":      {Type: unix.S_IFREG},
			"a directory": {Type: unix.S_IFDIR},
			"a symlink":   {Type: unix.S_IFLNK, Target: "nowhere"},
		} {
			t.Run(kind+" "+way, func(t *testing.T) {
				dir := t.TempDir()
				dirFD := get(openDirPath(dir))(t)
				defer unix.Close(dirFD)
				b := builder{
					self: &identity{Cred: other, privileged: true}, dirFD: dirFD, dir: &Attr{}, spec: &spec,
					settings: Settings{UID: Some(other.UID), GID: Some(other.GID), Mtime: mtime},
				}
				built := withoutPrivilege(func() error { return errOf2(b.build("new")) })
				is(t, "building", within(t, "the builder", built), unix.EPERM)
				equal(t, "names left", len(get(os.ReadDir(dir))(t)), 0)
			})
		}
	}
}
