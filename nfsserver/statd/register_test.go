//go:build linux

package statd

import (
	"context"
	"errors"
	"log/slog"
	"testing"

	"golang.org/x/sys/unix"
)

func TestAServerIsDueANoticeOnlyAfterTheNodeRestarts(t *testing.T) {
	state, run := t.TempDir(), t.TempDir()
	// With its context ended, any attempt to reach the server fails at once.
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	monitor := func(runDir string) error {
		r, err := openRegister(state, runDir, slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		return r.monitor(ended, loopback)
	}
	if err := monitor(run); err != nil {
		t.Errorf("at the first lock: %v", err)
	}
	if err := monitor(run); err != nil {
		t.Errorf("after the agent restarted: %v", err)
	}
	if monitor(t.TempDir()) == nil {
		t.Error("after the node restarted, a lock went ahead of the notice")
	}
}

func TestUptimeIsThatOfProcessOne(t *testing.T) {
	var machine unix.Sysinfo_t
	up, err := uptime()
	if err = errors.Join(err, unix.Sysinfo(&machine)); err != nil || up <= 0 || up.Seconds() > float64(machine.Uptime+1) {
		t.Fatalf("%v, on a kernel that is %d s old: %v", up, machine.Uptime, err)
	}
}
