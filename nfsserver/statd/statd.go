//go:build linux

// Package statd stands in for the two daemons that the kernel's NFS client
// needs on its own machine before it takes a lock: the port mapper and the
// status monitor. It listens on loopback only, and leaves alone whichever of
// the two the machine runs itself.
//
// While it stands in, this machine does not hear of servers' restarts. nestfs
// keeps its locks across those; other NFSv3 servers lose them.
package statd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/nestfs/nestfs/nfsserver/internal/nsm"
	"github.com/nestfs/nestfs/nfsserver/internal/portmap"
	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/internal/wait"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/nfsserver/protocol"
)

const (
	loopback = "127.0.0.1"
	// checkPeriod is how soon a daemon that has died is replaced.
	checkPeriod = 2 * time.Second
	callTimeout = 10 * time.Second
)

// Config describes the stand-in.
type Config struct {
	// StateDir holds the machine's key, and the servers that it has locked files on.
	// It must outlast a restart of the machine.
	StateDir string
	// RunDir must be emptied by a restart of the machine, and by nothing else.
	// That is how a container that acts as a machine knows that it has restarted.
	RunDir string
	// Servers, if not nil, is called every few seconds for the addresses of servers
	// on which this machine may hold locks, or may have held them before it restarted.
	// Without it, only those are known that were first used while we stood in.
	Servers func(context.Context) []string
	// NoticesOnly stands in for nothing, and only tells nestfs servers of restarts.
	NoticesOnly bool
	// Logger is slog.Default() by default.
	Logger *slog.Logger
}

// Run stands in until ctx ends. Once for each start of the machine, it tells
// the servers to free the locks that the machine held before, whichever statd the
// machine runs. It takes the start of process 1 for the machine's, so it must
// share the machine's processes.
func Run(ctx context.Context, c Config) error {
	log := cmp.Or(c.Logger, slog.Default())
	servers, err := newNotifier(c.StateDir, c.RunDir, log)
	if err != nil {
		return err
	}
	if c.NoticesOnly {
		servers.onlyNestfs = true
		servers.run(ctx, c.Servers)
		return nil
	}
	s := &standIn{log: log}
	monitor := nsm.New(nsm.Handlers{Monitor: func(server string) error { return servers.monitor(ctx, server) }})
	s.rpc = rpc.NewServer(log, nil, s.ports.Program(), monitor)
	s.port, err = s.rpc.Listen(loopback, 0)
	if err == nil {
		s.ports.Set(monitor, s.port)
		s.ports.Set(s.ports.Program(), protocol.PortmapPort)
		go servers.run(ctx, c.Servers)
		s.watchDaemons(ctx)
	}
	stopCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	return errors.Join(err, s.rpc.Shutdown(stopCtx))
}

type standIn struct {
	log   *slog.Logger
	rpc   *rpc.Server
	ports portmap.Registry
	port  int // of our status monitor
}

func (s *standIn) watchDaemons(ctx context.Context) {
	var last string
	for {
		err := s.replaceMissingDaemon(ctx)
		if err == nil {
			last = ""
		} else if err.Error() != last && ctx.Err() == nil {
			last = err.Error()
			s.log.Warn("locks will not work on this node", "error", err)
		}
		if wait.Sleep(ctx, checkPeriod) != nil {
			return
		}
	}
}

// replaceMissingDaemon takes the place of whichever daemon is not running.
func (s *standIn) replaceMissingDaemon(ctx context.Context) error {
	switch err := Check(ctx); {
	case errors.Is(err, errNoPortmapper):
		if _, err := s.rpc.Listen(loopback, protocol.PortmapPort); err != nil {
			return fmt.Errorf("stand in for the port mapper: %w", err)
		}
		s.log.Info("standing in for the port mapper and statd")
	case errors.Is(err, errNoStatd):
		mapper, err := dialPrivileged(ctx)
		if err != nil {
			return err
		}
		defer mapper.Close()
		if err := portmap.Register(mapper, wire.NSMProgram, wire.NSMVersion, s.port); err != nil {
			return fmt.Errorf("stand in for statd: %w", err)
		}
		s.log.Info("standing in for statd, with the node's own port mapper")
	default:
		return err
	}
	return nil
}
