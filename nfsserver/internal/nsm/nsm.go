//go:build linux

// Package nsm is the part of the status monitor protocol (statd) that locks
// need: a client's kernel asks to have a server monitored, and a client that
// has restarted tells the server.
package nsm

import (
	"math"
	"time"

	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

// The program's number and version.
const Number, Version = 100024, 1

const (
	procStat = iota + 1
	procMon
	procUnmon
	procUnmonAll
	_
	procNotify
)

const (
	succeeded, failed = 0, 1
	maxName           = 1024
	// state is our own, which is odd for "up". It never changes, because our
	// restarts lose no locks.
	state = 1
)

// Handlers say what the program does. Either may be nil.
type Handlers struct {
	// Monitor is called before this machine takes its first lock on a server.
	Monitor func(server string) error
	// Restarted is called when a client says that it has lost its locks. Its
	// uptime is 0 unless the notice comes from Notify.
	Restarted func(client string, uptime time.Duration)
}

// New returns the program.
func New(h Handlers) rpc.Program {
	return rpc.Program{
		Name: "statd", Number: Number, Low: Version, High: Version, Datagram: true,
		Procedures: []string{"null", "stat", "mon", "unmon", "unmon_all", "", "notify"}, Serve: h.serve,
	}
}

func (h Handlers) serve(c *rpc.Call) error {
	if c.Procedure == 0 {
		return nil
	}
	name := c.Args.Text(maxName)
	if err := c.Args.Err(); err != nil {
		return err
	}
	switch c.Procedure {
	case procStat:
		c.Reply.Uint32s(succeeded, state)
	case procMon:
		c.Detach()
		if !c.Remote.IsLoopback() || h.Monitor != nil && h.Monitor(name) != nil {
			c.Status = failed
		}
		c.Reply.Uint32s(c.Status, state)
	case procUnmon, procUnmonAll:
		c.Reply.Uint32(state)
	case procNotify:
		if h.Restarted != nil {
			c.Args.Uint32() // its new state
			h.Restarted(name, time.Duration(min(c.Args.Uint64(), math.MaxInt64)))
		}
	}
	return nil
}

// Notify tells a server's status monitor that a client has restarted. The
// uptime follows the protocol's own arguments, where other servers ignore it.
func Notify(c *rpc.Client, client string, newState uint32, uptime time.Duration) error {
	return c.Do(rpc.Request{
		Procedure: rpc.Procedure{Program: Number, Version: Version, Number: procNotify},
		Args:      func(e *xdr.Encoder) { e.Text(client); e.Uint32(newState); e.Uint64(uint64(uptime)) },
	})
}
