//go:build linux

package nfsserver

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/nestfs/nestfs/nfsserver/internal/locks"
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

// version4 is the part of a server that only NFSv4 needs.
type version4 struct {
	clients   *clients.Table
	program   rpc.Program
	isDeleted func(locks.File) bool
	cancel    context.CancelFunc
	running   sync.WaitGroup
}

func (s *Server) newVersion4(lease time.Duration) *version4 {
	v := &version4{clients: clients.New(s.locks, lease, s.log), isDeleted: s.isDeleted}
	v.clients.RestoreReplies(loadReplies[clients.SavedReply](s.state, slotRepliesFile, s.log))
	identity := s.state.exportID("server") // no export has this ID, as their paths are absolute
	v.program = nfs4.New(nfs4.Config{
		Exports: &s.exports, Clients: v.clients, Receipts: s.receipts, Identity: identity[:], Log: s.log,
	})
	return v
}

func (v *version4) start() {
	ctx, cancel := context.WithCancel(context.Background())
	v.cancel = cancel
	v.running.Go(func() { v.clients.Run(ctx) })
	v.running.Go(func() { v.clients.Sweep(ctx, v.isDeleted) })
}

func (v *version4) stop() {
	v.cancel()
	v.running.Wait()
}

// ServesNFS4 reports whether clients can use versions 4.1 and 4.2.
func (s *Server) ServesNFS4() bool { return s.version4 != nil }
