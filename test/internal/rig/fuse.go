//go:build linux

package rig

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/must"
)

// NeedFUSE calls must.Skip unless this user can mount with FUSE.
func NeedFUSE(t testing.TB) {
	t.Helper()
	Need(t, "fusermount3")
	if err := unix.Access("/dev/fuse", unix.R_OK|unix.W_OK); err != nil {
		must.Skip(t, "this test needs /dev/fuse: %v", err)
	}
}

// A FUSE is a "nestfs mount" process.
//
// Its caller should keep no file open on it while the server is away. Each program that the
// caller starts closes a copy of that file, which waits for the server, so a new server never starts.
type FUSE struct {
	Source, Dir string
	Args        []string // further flags
	// Command stands for nestfs. It is what Build returns, unless it is set.
	Command []string

	cmd            *exec.Cmd
	exited         chan struct{}
	stdout, stderr transcript
}

// MountFUSE starts f, on a new directory unless it names one, and kills it when
// the test ends. A test that fails shows what it printed.
func MountFUSE(t testing.TB, f *FUSE) *FUSE {
	t.Helper()
	if f.Dir == "" {
		f.Dir = MountPoint(t)
	}
	must.OK(t, f.Start())
	t.Cleanup(func() {
		f.Kill()
		if t.Failed() {
			t.Logf("nestfs mount printed:\n%s", tail(f.Output(), 4<<10))
		}
	})
	return f
}

// Start starts the process and waits until it says that it has mounted.
func (f *FUSE) Start() error {
	binary, err := Build()
	if err != nil {
		return err
	}
	if f.Command == nil {
		f.Command = []string{binary}
	}
	argv := slices.Concat(f.Command, []string{"mount", f.Source, f.Dir}, f.Args)
	f.cmd, f.exited = exec.Command(argv[0], argv[1:]...), make(chan struct{})
	f.cmd.Stdout, f.cmd.Stderr = &f.stdout, &f.stderr
	f.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	if err := f.cmd.Start(); err != nil {
		return err
	}
	go func() {
		_ = f.cmd.Wait() // the outcome is read from ProcessState
		close(f.exited)
	}()
	for began := time.Now(); time.Since(began) < patience; {
		if strings.Contains("\n"+f.stdout.String(), "\nMounted") {
			return nil
		}
		select {
		case <-f.exited:
			return fmt.Errorf("nestfs mount ended at start (%v):\n%s", f.cmd.ProcessState, f.Output())
		case <-time.After(time.Millisecond + time.Since(began)/20):
		}
	}
	f.Kill()
	return fmt.Errorf("nestfs mount was not ready within %v:\n%s", patience, f.Output())
}

// Signal sends the process a signal.
func (f *FUSE) Signal(signal os.Signal) error { return f.cmd.Process.Signal(signal) }

// Exited is closed when the process has ended.
func (f *FUSE) Exited() <-chan struct{} { return f.exited }

// Wait waits for the process to end, and reports anything but a clean exit.
func (f *FUSE) Wait() error {
	select {
	case <-f.exited:
	case <-time.After(patience):
		_ = f.Signal(syscall.SIGQUIT) // so that it shows where it waits
		<-f.exited
		return fmt.Errorf("nestfs mount did not end within %v:\n%s", patience, f.Output())
	}
	if !f.cmd.ProcessState.Success() {
		return fmt.Errorf("nestfs mount ended with %v:\n%s", f.cmd.ProcessState, f.Output())
	}
	return nil
}

// Stop sends SIGTERM and calls Wait.
func (f *FUSE) Stop() error {
	if err := f.Signal(syscall.SIGTERM); err != nil {
		return fmt.Errorf("stop nestfs mount: %w\n%s", err, f.Output())
	}
	return f.Wait()
}

// Kill sends SIGKILL and waits for the process to end. That fails every call on the mount, but does not unmount it.
func (f *FUSE) Kill() {
	_ = f.cmd.Process.Kill() // fails only if it has ended already
	<-f.exited
}

// PID returns the id of the process.
func (f *FUSE) PID() int { return f.cmd.Process.Pid }

// Output returns what the process has printed.
func (f *FUSE) Output() string { return f.stdout.String() + f.stderr.String() }
