//go:build linux

package rig

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/must"
)

// Mount mounts one of the server's exports with the kernel's client, so it
// only works in a guest. Without "nolock" among the options, version 3 needs a
// portmapper and a statd there.
func (s *Server) Mount(t testing.TB, export string, options ...string) string {
	t.Helper()
	base := fmt.Sprintf("vers=3,tcp,port=%[1]d,mountport=%[1]d,mountvers=3,addr=127.0.0.1", s.Port)
	if strings.HasPrefix(s.Version, "4") {
		base = fmt.Sprintf("vers=%s,port=%d,addr=127.0.0.1", s.Version, s.Port)
	}
	dir := MountPoint(t)
	data := strings.Join(append([]string{base}, options...), ",")
	if err := unix.Mount("127.0.0.1:"+export, dir, "nfs", 0, data); err != nil {
		t.Fatalf("mount %s with %s: %v", export, data, err)
	}
	return dir
}

// MountPoint returns a new directory, and unmounts whatever is on it when the
// test ends.
func MountPoint(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "mnt")
	must.OK(t, err)
	t.Cleanup(func() {
		// Forced and lazy, because a failed test may leave open files or no
		// server. It fails only if nothing is mounted.
		_ = unix.Unmount(dir, unix.MNT_FORCE|unix.MNT_DETACH)
		if err := os.Remove(dir); err != nil {
			t.Error(err)
		}
	})
	return dir
}
