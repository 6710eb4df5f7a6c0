//go:build linux

package rig

import (
	"context"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nestfs/nestfs/test/must"
)

// containerLimit is how long a test may take in a container.
const containerLimit = 5 * time.Minute

// InContainer runs body on this machine's kernel, with processes, mounts, a
// loopback interface and a temporary directory of its own. However the test ends,
// all of those end with it. Like Guest.Run, it runs the test again, in parallel.
//
// Body runs as root. Unless the caller is root too, no other user exists there.
func InContainer(t *testing.T, body func(*testing.T)) {
	t.Helper()
	if os.Getenv(insideVariable) != "" {
		body(t)
		return
	}
	Need(t, "ip", "mount")
	if err := tryContainer(); err != nil {
		must.Skip(t, "this test needs namespaces, which this machine refuses: %v", err)
	}
	t.Parallel()
	binary := Binary(t)
	// The copy times out first, to show where it waits. It may then be unable to exit.
	ctx, cancel := context.WithTimeout(t.Context(), containerLimit+10*time.Second)
	defer cancel()
	cmd := contained(ctx, again(t, binary, containerLimit)...)
	cmd.Env = append(os.Environ(), "TMPDIR="+Dir(t))
	adopt(t, cmd)
}

var tryContainer = sync.OnceValue(func() error { return contained(context.Background(), "true").Run() })

// contained prepares a command that runs in new PID, mount and network namespaces.
//
// Process 1 is a shell that only waits. It has no file open on a mount, so it can always die,
// and the kernel then kills the rest.
func contained(ctx context.Context, argv ...string) *exec.Cmd {
	const init = `mount --make-rprivate /; mount -t proc proc /proc; ip link set lo up; "$@"; exit`
	cmd := exec.CommandContext(ctx, "sh", append([]string{"-ec", init, "sh"}, argv...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNS | syscall.CLONE_NEWNET,
		Pdeathsig:  syscall.SIGKILL,
	}
	if os.Geteuid() != 0 {
		cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	return cmd
}
