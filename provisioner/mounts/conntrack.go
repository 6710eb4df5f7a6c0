//go:build linux

package mounts

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/ti-mo/conntrack"
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/protocol"
)

const (
	// minScanPeriod is the least time between two scans of the connection table.
	minScanPeriod = 2 * time.Second
	// scanPauseFactor is the pause as a multiple of a scan's time, which grows with the
	// table on kernels before 5.15, as they cannot filter it.
	scanPauseFactor = 100
)

// ForgetStaleConnections lets the node's mounts reach a server that has moved to another pod.
//
// The kernel's client reconnects from its old port. If it tries just before the
// Service is updated, connection tracking pins that port to the pod that has
// gone, and every further try follows it there for two minutes. Forgetting a
// connection that was never answered costs nothing, as it is sent again.
func ForgetStaleConnections(ctx context.Context, log *slog.Logger) {
	var suspects map[conntrack.Tuple]bool
	pause := minScanPeriod
	failed := false
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		began := time.Now()
		var err error
		suspects, err = forgetUnanswered(suspects, log)
		if err != nil && !failed {
			log.Warn("cannot use connection tracking, so mounts may take two minutes to follow a server's new pod",
				"error", err)
		}
		failed = err != nil
		pause = max(minScanPeriod, scanPauseFactor*time.Since(began))
	}
}

// forgetUnanswered drops those of suspects that are still unanswered, and returns the next suspects.
func forgetUnanswered(suspects map[conntrack.Tuple]bool, log *slog.Logger) (map[conntrack.Tuple]bool, error) {
	table, err := conntrack.Dial(nil)
	if err != nil {
		return nil, err
	}
	defer table.Close()
	flows, err := table.DumpFilter(conntrack.NewFilter().Status(0).StatusMask(uint32(conntrack.StatusSeenReply)), nil)
	stale, next := sortOut(flows, suspects)
	for _, flow := range stale {
		if failure := table.Delete(flow); !errors.Is(failure, unix.ENOENT) {
			err = errors.Join(err, failure)
		}
		log.Debug("forgot an unanswered connection", "server", flow.TupleOrig.IP.DestinationAddress)
	}
	return next, err
}

// sortOut parts the unanswered connections to servers into those that were suspects, and those that become so.
func sortOut(
	flows []conntrack.Flow, suspects map[conntrack.Tuple]bool,
) (stale []conntrack.Flow, next map[conntrack.Tuple]bool) {
	next = map[conntrack.Tuple]bool{}
	for _, flow := range flows {
		switch sent := flow.TupleOrig; {
		case flow.Status.SeenReply() || sent.Proto.Protocol != unix.IPPROTO_TCP:
		case sent.Proto.DestinationPort != protocol.NFSPort && sent.Proto.DestinationPort != protocol.LockPort:
		case suspects[sent]:
			stale = append(stale, flow)
		default:
			next[sent] = true
		}
	}
	return stale, next
}
