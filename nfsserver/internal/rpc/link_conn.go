package rpc

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

const (
	// A link takes a connection for dead when calls wait on it, and nothing has moved for
	// maxSilence. Nothing else tells of a server whose address has passed to a new pod.
	maxSilence = 30 * time.Second
	// The silence is counted in ticks, so a process that was paused blames no server on waking.
	silenceTicks = 6
	// With this many records unsent, the server's own calls are not answered.
	maxUnsent = 1024
)

var errSilent = fmt.Errorf("no answer for %v", maxSilence)

// A linkConn is one of a link's connections.
type linkConn struct {
	net.Conn
	link  *Link
	moved atomic.Bool // since the last tick
}

// serve carries calls until the connection breaks, and returns why it did.
func (l *Link) serve(sock net.Conn) error {
	c := &linkConn{Conn: sock, link: l}
	ctx, stop := context.WithCancelCause(l.ctx)
	var both sync.WaitGroup
	both.Go(func() { stop(c.send(ctx)) })
	both.Go(func() { stop(c.receive()) })
	stop(c.watch(ctx))
	sock.Close()
	both.Wait()
	return context.Cause(ctx)
}

// watch returns when the connection has been silent for too long, or when ctx ends.
func (c *linkConn) watch(ctx context.Context) error {
	tick := time.NewTicker(maxSilence / silenceTicks)
	defer tick.Stop()
	for silent := 0; silent < silenceTicks; silent++ {
		select {
		case <-ctx.Done():
			return nil
		case <-tick.C:
		}
		c.link.mu.Lock()
		isIdle := len(c.link.unanswered) == 0
		c.link.mu.Unlock()
		if c.moved.Swap(false) || isIdle {
			silent = -1
		}
	}
	return errSilent
}

// send writes records as they are queued, all that have gathered in one system call.
func (c *linkConn) send(ctx context.Context) error {
	var batch []*Exchange
	var parts net.Buffers
	var zeros [3]byte
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-c.link.queued:
		}
		c.link.mu.Lock()
		batch, c.link.unsent = c.link.unsent, batch[:0]
		c.link.mu.Unlock()
		for i, x := range batch {
			parts = append(parts, x.head)
			if len(x.payload) > 0 {
				parts = append(parts, x.payload)
			}
			if padding := xdr.Padding(len(x.payload)); padding > 0 {
				parts = append(parts, zeros[:padding])
			}
			isLarge := len(x.payload) > maxBatch
			if !isLarge && i < len(batch)-1 {
				continue
			}
			unwritten := parts
			if _, err := unwritten.WriteTo(c.Conn); err != nil {
				return err
			}
			parts = parts[:0]
			// A socket takes small records even if its peer is dead.
			c.moved.CompareAndSwap(false, isLarge)
		}
		clear(batch)
	}
}

// Read notes that the server is alive.
func (c *linkConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.moved.Store(true)
	return n, err
}

func (c *linkConn) receive() error {
	records := replyReader{in: bufio.NewReaderSize(c, maxBatch)}
	for {
		record, err := records.next()
		if err != nil {
			return err
		}
		d := xdr.NewDecoder(record)
		if xid, kind := d.Uint32(), d.Uint32(); kind == msgReply {
			c.link.deliver(xid, record)
		} else {
			c.link.answer(xid, &d)
		}
	}
}

func (l *Link) deliver(xid uint32, reply []byte) {
	l.mu.Lock()
	x := l.unanswered[xid]
	delete(l.unanswered, xid)
	l.mu.Unlock()
	l.replies.Add(1)
	if x == nil {
		return
	}
	d := xdr.NewDecoder(reply)
	err := ReadReply(&d)
	if err == nil {
		x.results(&d)
		err = d.Err()
	}
	x.outcome <- err
}

// answer replies to a call from the server, of which the xid and the kind have been read.
func (l *Link) answer(xid uint32, call *xdr.Decoder) {
	call.Fixed(12) // the version of RPC, the program and its version
	isNull := call.Uint32() == 0
	for range 2 { // the credential and the verifier
		call.Uint32()
		call.Opaque(maxAuthBody)
	}
	var reply xdr.Encoder
	reply.Uint32s(0, xid, msgReply, msgAccepted, authNone, 0)
	statusAt := reply.Reserve()
	if !isNull {
		l.config.Answer(call, &reply)
	}
	if call.Err() != nil {
		reply.Buf = reply.Buf[:statusAt]
		reply.Uint32(acceptGarbageArgs)
	}
	putMark(reply.Buf, len(reply.Buf)-markSize)
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.unsent) < maxUnsent {
		l.enqueue(&Exchange{head: reply.Buf})
	}
}
