//go:build linux

package rpc

import (
	"context"
	"crypto/sha256"
	"net/netip"
	"slices"
	"sync"

	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

// A Program answers the calls of one RPC program, or of some of its versions.
type Program struct {
	Name      string
	Number    uint32
	Low, High uint32 // the versions offered
	// Procedures names each procedure by number; "" marks one that is not offered.
	Procedures []string
	// Operations, if not nil, names the values of Call.Operation. It is for a
	// program whose one procedure does many things.
	Operations []string
	// Datagram allows calls over UDP.
	Datagram bool
	// Replay says what a procedure's retransmission gets. If it is nil, RunAgain.
	Replay func(procedure uint32) Replay
	// Serve reads c.Args and appends the results to c.Reply. It keeps no part
	// of c. An error discards the results and refuses the call.
	Serve func(c *Call) error
}

// A Call is one request and its reply.
type Call struct {
	XID       uint32
	Version   uint32
	Procedure uint32
	Cred      Cred
	Remote    netip.Addr
	Local     netip.Addr
	Size      int // of the whole request
	Args      xdr.Decoder
	Reply     xdr.Encoder

	// These are for metrics: what the call did, the program's own result code,
	// and the file data that the call moved.
	Operation uint32
	Status    uint32
	Bytes     int

	// Unfinished says that the reply asks the caller to try again, so a
	// retransmission has to run afresh.
	Unfinished bool

	datagram bool
	machine  []byte // the caller's name for itself, within the record
	conn     *conn  // nil if there is none
	turn     uint64 // of conn.turn, while this call holds up the reader
	large    *buffer
	pipe     *pipe // sent after Reply
	groups   [maxGroups]uint32
	smallIn  []byte
	smallOut []byte
}

var calls = sync.Pool{New: func() any {
	return &Call{smallIn: make([]byte, smallRecord), smallOut: make([]byte, 0, smallRecord)}
}}

func newCall(c *conn, remote, local netip.Addr) *Call {
	call := calls.Get().(*Call)
	call.conn, call.Remote, call.Local = c, remote, local
	call.Reply.Buf = call.smallOut
	return call
}

func (c *Call) free() {
	c.dropBuffer()
	c.dropPipe()
	*c = Call{smallIn: c.smallIn, smallOut: c.smallOut}
	calls.Put(c)
}

// Context ends when the caller hangs up or the server stops.
func (c *Call) Context() context.Context {
	if c.conn == nil {
		return context.Background()
	}
	return c.conn.ctx
}

// Connection tells the call's connection from all others, in any process.
func (c *Call) Connection() uint64 {
	if c.conn == nil {
		return 0
	}
	return c.conn.id
}

// Digest is the same for a call and its retransmissions, and tells them from other
// calls. It leaves out the caller's address, which changes when a server's pod
// moves. It covers the arguments that have not been read, so it comes first.
func (c *Call) Digest() [sha256.Size]byte {
	e := xdr.Encoder{Buf: make([]byte, 0, 512)}
	e.Uint32s(c.XID, c.Procedure, c.Cred.UID, c.Cred.GID)
	e.Opaque(c.machine)
	e.Fixed(c.Args.Rest())
	return sha256.Sum256(e.Buf)
}

// Detach says that the call is about to wait, so that the connection's next
// calls need not. It reports false if too many calls wait already; the call
// then holds up its own connection, which is the back-pressure.
func (c *Call) Detach() bool { return c.conn != nil && c.conn.handOver(c.turn) }

// ReplySize returns the size of the reply so far, with its header.
func (c *Call) ReplySize() int { return len(c.Reply.Buf) - markSize + c.piped() }

// Grow makes room for n more bytes in Reply, waiting for the memory budget if
// need be. It invalidates Args and all that was read from it in place. A call
// may outgrow its buffer only once.
func (c *Call) Grow(n int) error {
	size := len(c.Reply.Buf) + n
	if size <= cap(c.Reply.Buf) || c.conn == nil {
		c.Reply.Buf = slices.Grow(c.Reply.Buf, n)
		return nil
	}
	// Never wait for one buffer while holding another.
	c.dropBuffer()
	c.Args.Fail()
	if err := c.takeBuffer(size, forReply); err != nil {
		return err
	}
	c.Reply.Buf = append(c.large.data[:0], c.Reply.Buf...)
	return nil
}

func (c *Call) takeBuffer(size int, p purpose) (err error) {
	c.large, err = c.conn.server.budget.take(c.conn.ctx, &c.conn.account, p, size)
	return err
}

func (c *Call) dropBuffer() {
	if c.large != nil {
		c.conn.server.budget.give(c.large)
		c.large = nil
	}
}
