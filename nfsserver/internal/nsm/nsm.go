//go:build linux

// Package nsm is the part of the status monitor protocol (statd) that locks
// need: a client's kernel asks to have a server monitored, and a client that
// has restarted tells the server.
package nsm

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/hex"
	"math"
	"net/netip"
	"time"

	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

const (
	procStat = iota + 1
	procMon
	procUnmon
	procUnmonAll
	_
	procNotify
	_ // an introduction with no proof
	// These two are our own; see introduce.go.
	procChallenge
	procIntroduce
)

const (
	succeeded, failed = 0, 1
	maxName           = 1024
	// state is our own, which is odd for "up". It never changes, because our
	// restarts lose no locks.
	state = 1
)

// A Notice says that a client has lost the locks that it took before it started.
type Notice struct {
	Client string
	From   netip.Addr
	// Started is by our clock. It is now, if the notice does not say.
	Started time.Time
}

// Key returns an agent's public key as text.
func Key(key ed25519.PublicKey) string { return hex.EncodeToString(key) }

// Handlers say what the program does. Any may be nil.
type Handlers struct {
	// Monitor is called before this machine takes its first lock on a server.
	Monitor func(server string) error
	// Restarted is called for statd's notice, which anyone can send.
	Restarted func(Notice)
	// Introduced is called for the notice of an agent that has proved to have a key.
	// The agent undertakes to send one after each restart. Settled says that it need
	// not tell of this restart again.
	Introduced func(n Notice, key string) (settled bool, _ error)
}

type program struct {
	Handlers
	secret [32]byte // behind challenges
}

// New returns the program.
func New(h Handlers) rpc.Program {
	p := &program{Handlers: h}
	rand.Read(p.secret[:])
	return rpc.Program{
		Name: "statd", Number: wire.NSMProgram, Low: wire.NSMVersion, High: wire.NSMVersion,
		Datagram: true, Serve: p.serve,
		Procedures: []string{
			"null", "stat", "mon", "unmon", "unmon_all",
			procNotify: "notify", procChallenge: "challenge", procIntroduce: "introduce",
		},
	}
}

func (p *program) serve(c *rpc.Call) error {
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
		c.Status = p.monitor(c.Remote, name)
		c.Reply.Uint32s(c.Status, state)
	case procUnmon, procUnmonAll:
		c.Reply.Uint32(state)
	case procNotify:
		if p.Restarted != nil {
			c.Args.Uint32() // its new state
			p.Restarted(Notice{name, c.Remote, time.Now().Add(-decodeUptime(&c.Args))})
		}
	case procChallenge, procIntroduce:
		if p.Introduced == nil {
			return rpc.ErrNoProcedure
		}
		if c.Procedure == procIntroduce {
			return p.introduce(c, name)
		}
		c.Reply.Fixed(p.challenge(time.Now(), c.Remote))
	}
	return nil
}

// monitor returns the status for MON, which only this machine's kernel may ask for.
func (h Handlers) monitor(caller netip.Addr, server string) uint32 {
	if !caller.IsLoopback() {
		return failed
	}
	if h.Monitor == nil {
		return succeeded
	}
	if err := h.Monitor(server); err != nil {
		return failed
	}
	return succeeded
}

func decodeUptime(d *xdr.Decoder) time.Duration { return time.Duration(min(d.Uint64(), math.MaxInt64)) }

func procedure(number uint32) rpc.Procedure {
	return rpc.Procedure{Program: wire.NSMProgram, Version: wire.NSMVersion, Number: number}
}

// Notify tells a server's status monitor that a client has restarted. The
// uptime follows the protocol's own arguments, where other servers ignore it.
func Notify(c *rpc.Client, client string, newState uint32, uptime time.Duration) error {
	return c.Do(rpc.Request{
		Procedure: procedure(procNotify),
		Args: func(e *xdr.Encoder) {
			e.Text(client)
			e.Uint32(newState)
			e.Uint64(uint64(uptime))
		},
	})
}
