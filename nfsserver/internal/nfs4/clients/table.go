//go:build linux

package clients

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/nestfs/nestfs/nfsserver/internal/locks"
	"github.com/nestfs/nestfs/nfsserver/internal/wait"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
)

// A Table holds the clients and their sessions.
type Table struct {
	locks      *locks.Manager
	lease      ticks
	log        *slog.Logger
	refusalLog rate.Sometimes
	waiters    waiters
	states     atomic.Int64 // of all clients

	// revoking keeps a client from reclaiming a lock between the decision to
	// take it away and its release.
	revoking sync.Mutex

	mu                     sync.Mutex
	now                    ticks
	clients                map[uint64]*Client
	confirmed, unconfirmed map[locks.ClientKey]*Client
	// awaited are the leases of holders that may come back to reclaim, and when each ends.
	awaited  map[locks.Lease]ticks
	sessions map[wire.SessionID]*session
	slots    uint32
	// forgottenCalls counts the calls that are still running for clients that are forgotten.
	forgottenCalls int
	saved          savedReplies
}

// New returns an empty table, and makes it the manager's lessor. Its clock
// stands still until Run or Advance is called.
func New(manager *locks.Manager, lease time.Duration, log *slog.Logger) *Table {
	t := &Table{
		locks:       manager,
		lease:       ticks(lease / Tick),
		log:         log,
		refusalLog:  rate.Sometimes{Interval: time.Minute},
		clients:     map[uint64]*Client{},
		confirmed:   map[locks.ClientKey]*Client{},
		unconfirmed: map[locks.ClientKey]*Client{},
		awaited:     map[locks.Lease]ticks{},
		sessions:    map[wire.SessionID]*session{},
	}
	t.waiters.init(manager)
	for _, held := range manager.List() {
		t.awaited[held.Lease] = t.lease + returnWithin
	}
	manager.SetLessor(t)
	return t
}

// Run keeps time, tells waiting clients of free locks, and sweeps once in each lease, until ctx ends.
func (t *Table) Run(ctx context.Context, isDeleted func(locks.File) bool) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { t.waiters.run(ctx) })
	running.Go(func() {
		for wait.Sleep(ctx, time.Duration(t.lease)*Tick) == nil {
			t.Sweep(ctx, isDeleted)
		}
	})
	// A ticker does not fall behind by the time that Advance takes, as sleeping would.
	for tick := time.Tick(Tick); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			t.Advance()
		}
	}
}

// Lease returns how long a client may be silent, in seconds.
func (t *Table) Lease() uint32 { return uint32(t.lease) }

// Counts are the sizes of a table.
type Counts struct{ Clients, Sessions, States, Waiters int }

// Counts returns what the table holds now.
func (t *Table) Counts() Counts {
	waiting := t.waiters.len()
	t.mu.Lock()
	defer t.mu.Unlock()
	return Counts{len(t.confirmed), len(t.sessions), int(t.states.Load()), waiting}
}

// logRefusal logs which limit a client has met. The status that the client gets does not say.
func (t *Table) logRefusal(c *Client, what string) {
	t.refusalLog.Do(func() {
		t.log.Warn("an NFSv4 client was refused, as it or the server has too many "+what, "client", c.host)
	})
}
