//go:build linux

// Package puppet makes system calls in another process, which a test can kill, signal or leave waiting.
// The process is a copy of the test binary, and this package takes it over before any test runs.
package puppet

import (
	"encoding/gob"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/must"
)

// A Process makes one call at a time.
type Process struct {
	t        testing.TB
	cmd      *exec.Cmd
	requests *gob.Encoder
	replies  *gob.Decoder
	exited   chan struct{}
}

// Start starts a process, as the test's user if user is nil. It is killed when the test ends.
func Start(t testing.TB, user *syscall.Credential) *Process {
	t.Helper()
	cmd := exec.Command("/proc/self/exe") // other users may not be able to reach it by its name
	cmd.Env, cmd.Stderr = []string{variable + "=1"}, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: user, Pdeathsig: syscall.SIGKILL}
	p := &Process{t: t, cmd: cmd, exited: make(chan struct{}),
		requests: gob.NewEncoder(must.Get(cmd.StdinPipe())(t)), replies: gob.NewDecoder(must.Get(cmd.StdoutPipe())(t))}
	must.OK(t, cmd.Start())
	go func() {
		_ = cmd.Wait() // it only ever ends by being killed
		close(p.exited)
	}()
	// This does not wait, since the process may be held by a mount that is removed later.
	t.Cleanup(func() { _ = cmd.Process.Kill() })
	return p
}

// call gives up after a minute, and the process is of no use after that.
func (p *Process) call(r request) (reply, error) {
	var out reply
	select {
	case err := <-must.Background(func() error {
		if err := p.requests.Encode(r); err != nil {
			return err
		}
		return p.replies.Decode(&out)
	}):
		if err == nil && out.Errno != 0 {
			err = out.Errno
		}
		return out, err
	case <-time.After(time.Minute):
		return reply{}, fmt.Errorf("a system call has not returned in a minute: %w", os.ErrDeadlineExceeded)
	}
}

// Kill sends SIGKILL, and ends the test unless the process dies.
func (p *Process) Kill() {
	p.t.Helper()
	must.OK(p.t, p.cmd.Process.Kill())
	must.Receive(p.t, "a killed program to die", p.exited)
}

// Disturb sends the thread that makes the calls a signal that it handles, as Go's runtime often does.
func (p *Process) Disturb() {
	p.t.Helper()
	must.OK(p.t, unix.Tgkill(p.cmd.Process.Pid, p.cmd.Process.Pid, unix.SIGURG))
}

var asleep = regexp.MustCompile(`(?s)State:\t[SD].*\nvoluntary_ctxt_switches:\t(\d+)`)

// Begin starts one of the process's calls, and returns once that has slept for a while or has ended.
func (p *Process) Begin(call func() error) <-chan error {
	p.t.Helper()
	outcome, before := must.Background(call), ""
	for len(outcome) == 0 {
		time.Sleep(50 * time.Millisecond)
		status := must.Get(os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid)))(p.t)
		if match := asleep.FindSubmatch(status); match != nil {
			if string(match[1]) == before {
				break
			}
			before = string(match[1])
		}
	}
	return outcome
}

// Block is Begin for a call that must wait.
func (p *Process) Block(call func() error) <-chan error {
	p.t.Helper()
	outcome := p.Begin(call)
	if len(outcome) > 0 {
		p.t.Fatalf("a call that should wait has returned %v", <-outcome)
	}
	return outcome
}
