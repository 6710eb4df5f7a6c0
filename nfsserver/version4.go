//go:build linux

package nfsserver

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/nestfs/nestfs/nfsserver/internal/nfs4"
	"github.com/nestfs/nestfs/nfsserver/internal/nfs4/clients"
	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
)

const (
	// DefaultLease is the default for Config.Lease.
	DefaultLease = 90 * time.Second
	// Linux renews a lease at two thirds of it, but no more often than every 5 s.
	minLease, maxLease = 10 * time.Second, time.Hour
)

func checkLease(lease time.Duration) error {
	if lease < minLease || lease > maxLease || lease%time.Second != 0 {
		return fmt.Errorf("the NFSv4 lease is %v; use whole seconds from %v to %v", lease, minLease, maxLease)
	}
	return nil
}

// newVersion4 makes the table of clients, whose clock stands still until startLeases.
func (s *Server) newVersion4(lease time.Duration) rpc.Program {
	s.clients = clients.New(s.locks, lease, s.log)
	s.clients.RestoreReplies(loadReplies[clients.SavedReply](s.state, slotRepliesFile, s.log))
	identity := s.state.exportID("server") // no export has this ID, as their paths are absolute
	return nfs4.New(nfs4.Config{
		Exports: &s.exports, Clients: s.clients, Receipts: s.receipts, Identity: identity[:], Log: s.log,
	})
}

func (s *Server) startLeases() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { s.clients.Run(ctx, s.isDeleted) })
	return func() {
		cancel()
		running.Wait()
	}
}

// ServesNFS4 reports whether clients can use versions 4.1 and 4.2.
func (s *Server) ServesNFS4() bool { return s.clients != nil }
