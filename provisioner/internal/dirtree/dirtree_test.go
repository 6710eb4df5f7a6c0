//go:build linux

package dirtree

import (
	"errors"
	"io/fs"
	"os"
	"runtime"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/must"
)

// deepTree makes a chain of directories with a mode, whose paths are far longer than the
// kernel takes. Each holds a file and an empty directory. It returns the blocks below the top.
func deepTree(t *testing.T, mode uint32) (top string, bytes int64) {
	const depth, next = 150, "a-name-that-is-long-enough-to-make-the-path-too-long"
	top = t.TempDir() + "/top"
	must.OK(t, os.Mkdir(top, 0o700))
	dir, err := unix.Open(top, unix.O_RDONLY, 0)
	must.OK(t, err)
	for range depth {
		file, err := unix.Openat(dir, "file", unix.O_CREAT|unix.O_WRONLY, 0o600)
		must.OK(t, err)
		_, err = unix.Write(file, make([]byte, 4096))
		must.OK(t, err, unix.Close(file), unix.Mkdirat(dir, "empty", mode), unix.Mkdirat(dir, next, 0o700))
		for _, name := range []string{"file", "empty", next} {
			var st unix.Stat_t
			must.OK(t, unix.Fstatat(dir, name, &st, 0))
			bytes += st.Blocks * 512
		}
		below, err := unix.Openat(dir, next, unix.O_RDONLY, 0)
		must.OK(t, err, unix.Fchmod(dir, mode), unix.Close(dir))
		dir = below
	}
	must.OK(t, unix.Close(dir))
	return top, bytes
}

// withFewDescriptors leaves a test fewer than deepTree has levels.
func withFewDescriptors(t *testing.T) {
	var limit syscall.Rlimit
	must.OK(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	must.OK(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 100, Max: limit.Max}))
	t.Cleanup(func() { must.OK(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)) })
}

// withoutPrivilege runs do on a thread that has no capabilities. The thread ends with it.
func withoutPrivilege(do func() error) error {
	outcome := make(chan error)
	go func() {
		runtime.LockOSThread()
		var none [2]unix.CapUserData
		err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0])
		outcome <- errors.Join(err, do())
	}()
	return <-outcome
}

func TestTheTrashIsEmptiedAtAnyDepth(t *testing.T) {
	for name, mode := range map[string]uint32{"open": 0o700, "read-only": 0o500, "closed": 0} {
		t.Run(name, func(t *testing.T) {
			top, _ := deepTree(t, mode)
			withFewDescriptors(t)
			if err := withoutPrivilege(func() error { return Remove(top) }); err != nil {
				t.Fatalf("%.200v", err)
			}
			if _, err := os.Lstat(top); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("the tree is still there: %v", err)
			}
		})
	}
}

func TestTheTrashFollowsNoLink(t *testing.T) {
	t.Chdir(t.TempDir())
	must.OK(t, os.Mkdir("kept", 0o700), os.WriteFile("kept/file", []byte("data"), 0o600), os.Mkdir("trash", 0o700))
	must.OK(t, os.Symlink("../kept", "trash/link"), os.Symlink("kept", "link"))
	must.OK(t, Remove("trash"), Remove("link"), Remove("absent"))
	kept, err := os.ReadFile("kept/file")
	must.OK(t, err)
	if left, err := os.ReadDir("."); len(left) != 1 || string(kept) != "data" {
		t.Errorf("%v is left: %v", left, err)
	}
}

func TestAnArchiveIsMeasuredAtAnyDepth(t *testing.T) {
	top, want := deepTree(t, 0o700)
	must.OK(t, os.Link(top+"/file", top+"/again"))
	withFewDescriptors(t)
	if got, err := Usage(t.Context(), top); got != want || err != nil {
		t.Errorf("got %d bytes and %v, want %d", got, err, want)
	}
}
