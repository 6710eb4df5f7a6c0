//go:build linux

package rpc

import (
	"bufio"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"net"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

// A Client makes calls over one TCP connection, from any number of goroutines.
// It has no goroutine of its own: one of the waiting callers reads for all.
// After a network error every call fails.
type Client struct {
	sock    net.Conn
	timeout time.Duration

	reading chan struct{} // holds a token while a caller reads
	in      *bufio.Reader
	record  []byte

	writeMu sync.Mutex
	spare   []byte

	mu       sync.Mutex
	xid      uint32
	queued   xdr.Encoder
	byXID    map[uint32]*pendingCall
	extended time.Time
	broken   error
}

type pendingCall struct {
	decode func(*xdr.Decoder)
	done   chan error
}

// A Request is the making of one call.
type Request struct {
	Procedure
	Cred Cred
	// Args writes the arguments, and Results reads the results, which it must
	// copy to keep. Either may be nil.
	Args    func(*xdr.Encoder)
	Results func(*xdr.Decoder)
	// Payload follows the arguments, padded, without being copied.
	Payload []byte
}

// NewClient takes over sock. A call fails if the server says nothing for about
// the timeout.
func NewClient(sock net.Conn, timeout time.Duration) *Client {
	return &Client{
		sock: sock, timeout: timeout, reading: make(chan struct{}, 1),
		in: bufio.NewReaderSize(sock, maxBatch), xid: rand.Uint32(), byXID: map[uint32]*pendingCall{},
	}
}

// Close closes the connection.
func (c *Client) Close() error { return c.sock.Close() }

// Do makes a call and waits for its reply.
func (c *Client) Do(r Request) error {
	call := &pendingCall{r.Results, make(chan error, 1)}
	if err := c.send(r, call); err != nil {
		c.fail(err)
		return err
	}
	select {
	case err := <-call.done:
		return err
	case c.reading <- struct{}{}:
	}
	for len(call.done) == 0 || c.in.Buffered() > 0 {
		if err := c.receive(); err != nil {
			c.fail(err)
			break
		}
	}
	<-c.reading
	return <-call.done
}

func (c *Client) send(r Request, call *pendingCall) error {
	if len(r.Payload) > smallRecord {
		// Nothing may be queued between this call's header and its payload.
		c.writeMu.Lock()
		defer c.writeMu.Unlock()
		c.mu.Lock()
		c.enqueue(r, call)
		return c.flushAndUnlock(r.Payload)
	}
	c.mu.Lock()
	c.enqueue(r, call)
	c.queued.Buf = append(c.queued.Buf, r.Payload...)
	c.queued.Pad(len(r.Payload))
	busy := len(c.byXID) > 1
	c.mu.Unlock()
	if busy {
		runtime.Gosched() // let other callers join this write
	}
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	c.mu.Lock()
	return c.flushAndUnlock(nil)
}

func (c *Client) enqueue(r Request, call *pendingCall) {
	c.xid++
	c.byXID[c.xid] = call
	start := len(c.queued.Buf)
	c.queued.Uint32(0)
	AppendCall(&c.queued, c.xid, r.Procedure, r.Cred)
	if r.Args != nil {
		r.Args(&c.queued)
	}
	size := len(c.queued.Buf) - start - markSize + len(r.Payload) + xdr.Padding(len(r.Payload))
	binary.BigEndian.PutUint32(c.queued.Buf[start:], uint32(size)|lastFragment)
}

func (c *Client) flushAndUnlock(payload []byte) error {
	out, err := c.queued.Buf, c.broken
	c.queued.Buf, c.spare = c.spare[:0], out
	if now := time.Now(); err == nil && now.Sub(c.extended) > c.timeout/16 {
		c.extended, err = now, c.sock.SetDeadline(now.Add(c.timeout))
	}
	c.mu.Unlock()
	if err == nil && len(out) > 0 {
		_, err = (&net.Buffers{out, payload, make([]byte, xdr.Padding(len(payload)))}).WriteTo(c.sock)
	}
	return err
}

// receive reads one reply and hands it to its caller.
func (c *Client) receive() error {
	c.record = c.record[:0]
	for last := false; !last; {
		mark, err := c.in.Peek(markSize)
		if err != nil {
			return err
		}
		header := binary.BigEndian.Uint32(mark)
		_, _ = c.in.Discard(markSize) // they were peeked
		have, n := len(c.record), int(header&^lastFragment)
		if last = header&lastFragment != 0; have+n > maxRecord {
			return xdr.ErrMalformed
		}
		c.record = slices.Grow(c.record, n)[:have+n]
		if _, err := io.ReadFull(c.in, c.record[have:]); err != nil {
			return err
		}
	}
	d := xdr.NewDecoder(c.record)
	peek := d
	xid := peek.Uint32()
	c.mu.Lock()
	call := c.byXID[xid]
	delete(c.byXID, xid)
	c.mu.Unlock()
	if call == nil {
		return nil
	}
	err := ReadReply(&d)
	if err == nil && call.decode != nil {
		call.decode(&d)
		err = d.Err()
	}
	call.done <- err
	return nil
}

func (c *Client) fail(err error) {
	c.sock.Close()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.broken == nil {
		c.broken = err
	}
	for xid, call := range c.byXID {
		delete(c.byXID, xid)
		call.done <- c.broken
	}
}
