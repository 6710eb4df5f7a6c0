//go:build linux

package statd

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/nsm"
	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/test/must"
)

var discard = slog.New(slog.DiscardHandler)

// A peer is a server's status monitor, which counts what it hears.
type peer struct {
	address            string
	notices, greetings chan time.Duration
	key                atomic.Value // of the last greeting
	unsettled          atomic.Bool
}

func newPeer(t *testing.T, isNestfs bool) *peer {
	p := &peer{notices: make(chan time.Duration, 8), greetings: make(chan time.Duration, 8)}
	handlers := nsm.Handlers{Restarted: func(n nsm.Notice) { p.notices <- time.Since(n.Started) }}
	if isNestfs {
		handlers.Introduced = func(n nsm.Notice, key string) (bool, error) {
			p.key.Store(key)
			p.greetings <- time.Since(n.Started)
			return !p.unsettled.Load(), nil
		}
	}
	server := rpc.NewServer(discard, nil, nsm.New(handlers))
	port, err := server.Listen(loopback, 0)
	must.OK(t, err)
	t.Cleanup(func() { must.OK(t, server.Shutdown(context.Background())) })
	p.address = fmt.Sprint(loopback, ":", port)
	return p
}

func (p *peer) heard(t *testing.T, when string, wantNotices, wantGreetings int) {
	t.Helper()
	if len(p.notices) != wantNotices || len(p.greetings) != wantGreetings {
		t.Fatalf("%s: %d plain notices and %d with an uptime, want %d and %d",
			when, len(p.notices), len(p.greetings), wantNotices, wantGreetings)
	}
}

// agent returns the notifier of a new agent. A new runDir stands for a restart of the node.
func agent(t *testing.T, stateDir, runDir string) *notifier {
	n, err := newNotifier(stateDir, runDir, discard)
	must.OK(t, err)
	n.dial = func(ctx context.Context, server string) (*rpc.Client, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", server)
		if err != nil {
			return nil, err
		}
		return rpc.NewClient(conn, callTimeout), nil
	}
	return n
}

func TestALockWaitsForTheNoticeOnlyAfterTheNodeRestarts(t *testing.T) {
	state, run := t.TempDir(), t.TempDir()
	// With its context ended, any attempt to reach the server fails at once.
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := agent(t, state, run).monitor(ended, loopback); err != nil {
		t.Errorf("at the first lock: %v", err)
	}
	if err := agent(t, state, run).monitor(ended, loopback); err != nil {
		t.Errorf("after the agent restarted: %v", err)
	}
	if agent(t, state, t.TempDir()).monitor(ended, loopback) == nil {
		t.Error("after the node restarted, a lock went ahead of the notice")
	}
}

func TestANestfsServerHearsOnceOfEachStartWhoeverIsStatd(t *testing.T) {
	state, run, server := t.TempDir(), t.TempDir(), newPeer(t, true)
	must.OK(t, agent(t, state, t.TempDir()).notify(t.Context(), server.address))
	<-server.greetings
	for _, want := range []bool{true, false} {
		must.OK(t, agent(t, state, run).notify(t.Context(), server.address))
		if freesLocks := <-server.greetings < math.MaxInt64; freesLocks != want {
			t.Fatalf("a greeting frees locks: %t; only a start's first should", freesLocks)
		}
	}
	if key, err := PublicKey(state); err != nil || server.key.Load() != key {
		t.Fatalf("the server was shown %v, and the key is %s: %v", server.key.Load(), key, err)
	}

	// Nothing mounts the server in this start, and the kernel has never asked us to monitor it.
	ctx, cancel := context.WithCancel(t.Context())
	stopped, restarted := make(chan struct{}), agent(t, state, t.TempDir())
	go func() {
		defer close(stopped)
		restarted.run(ctx, nil)
	}()
	defer func() {
		cancel()
		<-stopped
	}()
	select {
	case uptime := <-server.greetings:
		if uptime <= 0 || uptime == math.MaxInt64 {
			t.Fatalf("the uptime is %v", uptime)
		}
	case <-time.After(time.Minute):
		t.Fatal("the server did not hear of the restart")
	}
}

func TestAServerHearsOfAStartUntilItHasSettledIt(t *testing.T) {
	n, server := agent(t, t.TempDir(), t.TempDir()), newPeer(t, true)
	for _, unsettled := range []bool{true, false} {
		server.unsettled.Store(unsettled)
		must.OK(t, n.notify(t.Context(), server.address))
		if tellsAgain := n.uptimeFor(server.address, time.Minute) == time.Minute; tellsAgain != unsettled {
			t.Fatalf("unsettled is %t, and telling again %t", unsettled, tellsAgain)
		}
	}
}

func TestAnotherServerIsToldOnlyBeforeNewLocksGoToIt(t *testing.T) {
	state, server := t.TempDir(), newPeer(t, false)
	if err := agent(t, state, t.TempDir()).notify(t.Context(), server.address); !errors.Is(err, rpc.ErrNoProcedure) {
		t.Fatalf("greeting it gave %v", err)
	}
	n := agent(t, state, t.TempDir())
	must.OK(t, n.monitor(t.Context(), server.address))
	server.heard(t, "while the node's own statd had it", 0, 0)

	n = agent(t, state, t.TempDir())
	n.onlyNestfs = true
	_ = n.notify(t.Context(), server.address) // judged by what the server hears
	server.heard(t, "when the node's own statd may have let locks go to it", 0, 0)

	n = agent(t, state, t.TempDir())
	must.OK(t, n.monitor(t.Context(), server.address))
	server.heard(t, "at the first lock after a restart", 1, 0)
	_ = n.notify(t.Context(), server.address) // judged by what the server hears
	server.heard(t, "after that lock", 1, 0)
}

func TestAnAgentThatComesLongAfterAStartFreesOnlyWhatItKnowsToBeOld(t *testing.T) {
	n := agent(t, t.TempDir(), t.TempDir())
	must.OK(t, n.used.set("known", "an earlier start"))
	for _, c := range []struct {
		server       string
		uptime, want time.Duration
	}{{"known", time.Hour, time.Hour}, {"new", time.Minute, time.Minute}, {"new", time.Hour, math.MaxInt64}} {
		if got := n.uptimeFor(c.server, c.uptime); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestUptimeIsThatOfProcessOne(t *testing.T) {
	var machine unix.Sysinfo_t
	up, err := start{marked: time.Now()}.uptime()
	err = errors.Join(err, unix.Sysinfo(&machine))
	if err != nil || up <= 0 || up.Seconds() > float64(machine.Uptime+1) {
		t.Fatalf("%v, on a kernel that is %d s old: %v", up, machine.Uptime, err)
	}
}

func TestUptimeCountsTheTimeThatAMachineWasSuspended(t *testing.T) {
	const longAgo = 10 * 365 * 24 * time.Hour
	mark := filepath.Join(t.TempDir(), "start")
	must.OK(t, os.WriteFile(mark, nil, 0o600))
	must.OK(t, os.Chtimes(mark, time.Time{}, time.Now().Add(-longAgo)))
	s, err := thisStart(mark)
	must.OK(t, err)
	if up, err := s.uptime(); err != nil || up < longAgo {
		t.Fatalf("the uptime is %v: %v", up, err)
	}
}
