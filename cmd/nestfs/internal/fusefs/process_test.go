//go:build linux

package fusefs

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/must"
)

// stopped starts a shell that has run a script and stopped itself, so that signals stay pending.
func stopped(t *testing.T, script string) int {
	cmd := exec.Command("sh", "-c", script+"; kill -STOP $$")
	must.OK(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() }) // which reports the kill
	must.OK(t, unix.Waitid(unix.P_PID, cmd.Process.Pid, new(unix.Siginfo), unix.WSTOPPED|unix.WNOWAIT, nil))
	return cmd.Process.Pid
}

func seen(t *testing.T, pid int) process {
	t.Helper()
	p, isSeen := readProcess(uint32(pid))
	must.Equal(t, "the process is seen", isSeen, true)
	return p
}

func TestOnlyASignalThatWillEndAProcessKillsIt(t *testing.T) {
	for name, c := range map[string]struct {
		script   string
		signal   unix.Signal
		isKilled bool
	}{
		"none":                 {"true", 0, false},
		"one that is fatal":    {"true", unix.SIGTERM, true},
		"one that is caught":   {"trap true TERM", unix.SIGTERM, false},
		"one that is ignored":  {"trap '' TERM", unix.SIGTERM, false},
		"one that only stops":  {"true", unix.SIGTSTP, false},
		"a name like a field":  {`printf '\nSigPnd:\t100' >/proc/$$/comm`, 0, false},
		"another one's caught": {"trap true TERM", unix.SIGUSR1, true},
	} {
		t.Run(name, func(t *testing.T) {
			pid := stopped(t, c.script)
			must.OK(t, unix.Kill(pid, c.signal))
			p := seen(t, pid)
			must.Equal(t, "it is killed", p.isKilled, c.isKilled)
			must.Equal(t, "it is exiting", p.isExiting, false)
		})
	}
}

func TestAProcessWithoutFilesIsExiting(t *testing.T) {
	cmd := exec.Command("true")
	must.OK(t, cmd.Start())
	must.OK(t, unix.Waitid(unix.P_PID, cmd.Process.Pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil))
	must.Equal(t, "it is exiting", seen(t, cmd.Process.Pid).isExiting, true)
	must.OK(t, cmd.Wait())
}

func TestTheKernelsOwnRequestsHaveNoProcess(t *testing.T) {
	_, isSeen := readProcess(0)
	must.Equal(t, "it is seen", isSeen, false)
}

func TestGroupsAreRead(t *testing.T) {
	must.Equal(t, "our own", fmt.Sprint(seen(t, os.Getpid()).groups), fmt.Sprint(must.Get(os.Getgroups())(t)))
	must.Equal(t, "none", len(parseStatus("Groups:\t \n").groups), 0)
	must.Equal(t, "several", slices.Equal(parseStatus("Groups:\t4 4294967294 \n").groups, []uint32{4, 1<<32 - 2}), true)
}
