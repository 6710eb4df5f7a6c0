//go:build linux

package statd

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/nestfs/nestfs/nfsserver/internal/nsm"
	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/internal/wait"
)

const (
	// notifyFor is how long we go on trying a server that is down.
	notifyFor = 24 * time.Hour
	// maxPause is the longest between tries at a server that is down.
	maxPause = 15 * time.Second
	// greetPeriod is how often a server that answers hears from us. It must know our
	// address, which changes when its pod moves, to tell which locks are this machine's.
	greetPeriod = 30 * time.Second
	// freshStart is how long after a start any server may be taken to hold old locks.
	freshStart = 15 * time.Minute
)

// A notifier tells servers that this machine has started, once for each start.
//
// A nestfs server is told whoever is statd, and at any time: it hears the
// machine's uptime, and spares newer locks. Any other server would free those
// too. So it is told only if we were statd when it was last used, and then
// before the first new lock goes to it.
type notifier struct {
	start start
	key   ed25519.PrivateKey
	// onlyNestfs says that another statd lets locks go ahead without asking us.
	onlyNestfs bool
	log        *slog.Logger
	// used has the start in which each server was last used, and outlasts the machine's restarts.
	used *register
	// told has the nestfs servers that have settled which locks are older than this start.
	told    *register
	dial    func(ctx context.Context, server string) (*rpc.Client, error)
	notices singleflight.Group
}

func newNotifier(stateDir, runDir string, log *slog.Logger) (*notifier, error) {
	used, err := openRegister(stateDir, "servers.json")
	if err != nil {
		return nil, err
	}
	key, err := loadKey(stateDir)
	if err != nil {
		return nil, err
	}
	told, err := openRegister(runDir, "told.json")
	if err != nil {
		return nil, err
	}
	start, err := thisStart(filepath.Join(runDir, "start"))
	if err != nil {
		return nil, fmt.Errorf("identify this start of the node: %w", err)
	}
	return &notifier{start: start, key: key, log: log, used: used, told: told, dial: dialMonitor}, nil
}

// mayHoldOldLocks reports whether a server was used in an earlier start, and has yet to hear of this one.
func (n *notifier) mayHoldOldLocks(server string) bool {
	last := n.used.get(server)
	return last != "" && last != n.start.id
}

// monitor is called before the kernel takes its first lock on a server.
func (n *notifier) monitor(ctx context.Context, server string) error {
	// The server may be restarting too, and the kernel would fail the lock.
	deadline := time.Now().Add(time.Minute)
	for n.mayHoldOldLocks(server) {
		err := n.notify(ctx, server)
		if !n.mayHoldOldLocks(server) {
			break
		}
		if time.Now().After(deadline) || wait.Sleep(ctx, time.Second) != nil {
			n.log.Warn("refused a lock, as the server may still hold this node's old ones",
				"server", server, "error", err)
			return errors.Join(errors.New("the server has not heard of the restart"), err)
		}
	}
	err := n.used.set(server, n.start.id)
	if err != nil {
		n.log.Warn("refused a lock, as its server cannot be remembered", "server", server, "error", err)
	}
	return err
}

// run tells each server that has been used, and each that discover names, until ctx ends.
func (n *notifier) run(ctx context.Context, discover func(context.Context) []string) {
	var wg sync.WaitGroup
	defer wg.Wait()
	begun := map[string]bool{}
	for {
		servers := n.used.servers()
		if discover != nil {
			servers = append(servers, discover(ctx)...)
		}
		for _, server := range servers {
			if !begun[server] && len(begun) < maxServers {
				begun[server] = true
				wg.Go(func() { n.keepInTouch(ctx, server) })
			}
		}
		if wait.Sleep(ctx, checkPeriod) != nil {
			return
		}
	}
}

// keepInTouch greets a server until it has been down for notifyFor.
func (n *notifier) keepInTouch(ctx context.Context, server string) {
	retry := time.Second
	for answered := time.Now(); time.Since(answered) < notifyFor; {
		pause := greetPeriod
		if err := n.notify(ctx, server); err == nil || errors.Is(err, rpc.ErrNoProcedure) {
			answered, retry = time.Now(), time.Second
		} else {
			pause, retry = retry, min(2*retry, maxPause)
		}
		if wait.Sleep(ctx, pause) != nil {
			return
		}
	}
}

// notify greets a server, and tells it of this start if it has yet to hear. For a
// server that is not nestfs it returns rpc.ErrNoProcedure, even if that has had its notice.
func (n *notifier) notify(ctx context.Context, server string) error {
	_, err, _ := n.notices.Do(server, func() (any, error) { return nil, n.send(ctx, server) })
	return err
}

func (n *notifier) send(ctx context.Context, server string) error {
	name, err := os.Hostname()
	if err != nil {
		return err
	}
	monitor, err := n.dial(ctx, server)
	if err != nil {
		return err
	}
	defer monitor.Close()
	settled, err := nsm.Introduce(monitor, name, n.key, func() (time.Duration, error) {
		uptime, err := n.start.uptime()
		return n.uptimeFor(server, uptime), err
	})
	if err == nil {
		return n.noteHeard(server, settled)
	}
	if !errors.Is(err, rpc.ErrNoProcedure) || !n.mayHoldOldLocks(server) || n.onlyNestfs {
		return err
	}
	uptime, err := n.start.uptime()
	if err != nil {
		return err
	}
	if err := nsm.Notify(monitor, name, uint32(time.Now().Unix())|1, uptime); err != nil {
		return err
	}
	n.log.Info("told a server that this node has restarted", "server", server)
	return errors.Join(rpc.ErrNoProcedure, n.used.set(server, ""))
}

func (n *notifier) noteHeard(server string, settled bool) error {
	err := n.used.set(server, n.start.id)
	if !settled || n.told.get(server) == n.start.id {
		return err
	}
	n.log.Info("told a server when this node started", "server", server)
	return errors.Join(err, n.told.set(server, n.start.id))
}

// uptimeFor returns an uptime that frees nothing if the server has been told. It does
// so too if the server is new to us long after the start, as at an install. The machine
// may have been suspended before we first ran, and then its uptime is too short to tell
// its live locks by.
func (n *notifier) uptimeFor(server string, uptime time.Duration) time.Duration {
	if !n.mayHoldOldLocks(server) && (uptime > freshStart || n.told.get(server) == n.start.id) {
		return math.MaxInt64
	}
	return uptime
}
