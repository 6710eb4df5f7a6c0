//go:build linux

package rpc

import (
	"bufio"
	"context"
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

const (
	readAhead = 16 << 10
	maxBatch  = 64 << 10
)

// A conn serves one TCP connection. One goroutine at a time, the leader, reads
// it and runs each call itself, so a cheap call costs no hand-off. When a call
// has to wait, a new leader takes over and the old one ends with its call.
type conn struct {
	server        *Server
	sock          *net.TCPConn
	remote, local netip.Addr
	ctx           context.Context
	cancel        context.CancelFunc
	in            *bufio.Reader // the leader's

	// turn is odd while the leader runs a call. Whoever makes it even again
	// decides who leads next: the call by ending, or handOver.
	turn     atomic.Uint64
	detached atomic.Int32
	running  sync.RWMutex // read-locked for each detached call, and locked for good by finish
	buffered atomic.Int64

	watchdog *time.Timer
	watching atomic.Bool
	watched  atomic.Uint64 // turn, when the watchdog last looked

	// The server's clock when the peer last sent or took bytes, and whether
	// we are waiting for it to do more of either.
	heard, drained     atomic.Int64
	receiving, sending atomic.Bool
	// earned is the time up to which the bytes of this record have kept pace.
	earned atomic.Int64

	writeMu sync.Mutex
	batch   *[]byte // small replies not yet sent; nil if none
}

var batches = sync.Pool{New: func() any { return new(make([]byte, 0, maxBatch+smallRecord)) }}

func newConn(s *Server, sock *net.TCPConn) *conn {
	c := &conn{server: s, sock: sock, remote: addrOf(sock.RemoteAddr()), local: addrOf(sock.LocalAddr())}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.in = bufio.NewReaderSize(c, readAhead)
	c.heard.Store(s.clock.Load())
	c.watchdog = time.AfterFunc(time.Hour, c.watch)
	c.watchdog.Stop()
	return c
}

// Read sends the batched replies before it waits for the peer.
func (c *conn) Read(p []byte) (int, error) {
	c.flush()
	n, err := c.sock.Read(p)
	c.heard.Store(c.server.clock.Load())
	c.earned.Add(int64(n) * int64(timePerByte))
	return n, err
}

// expect starts the clock on the rest of a record.
func (c *conn) expect() {
	now := c.server.clock.Load()
	c.heard.Store(now)
	c.earned.Store(now)
	c.receiving.Store(true)
}

func (c *conn) lead() {
	for !c.server.stopping.Load() {
		call, err := c.next()
		if err != nil {
			break
		}
		call.turn = c.turn.Add(1)
		if !c.watching.Load() && c.watching.CompareAndSwap(false, true) {
			c.watchdog.Reset(watchdogPeriod)
		}
		answered := c.server.dispatch(call)
		leading := c.turn.CompareAndSwap(call.turn, call.turn+1)
		if answered {
			c.send(call, leading)
		}
		call.free()
		if !leading {
			c.leave()
			return
		}
	}
	c.finish()
}

// handOver starts a new leader if the call of that turn still holds up the
// connection. It reports whether the connection is free of that call.
func (c *conn) handOver(turn uint64) bool {
	if c.turn.Load() != turn || !c.running.TryRLock() {
		return true
	}
	mine, all := c.detached.Add(1), c.server.detached.Add(1)
	room := mine <= maxDetachedPerConn && all <= maxDetached && c.buffered.Load() < maxBufferedPerConn
	if room && c.turn.CompareAndSwap(turn, turn+1) {
		go c.lead()
	} else {
		c.leave()
	}
	return room
}

func (c *conn) leave() {
	c.detached.Add(-1)
	c.server.detached.Add(-1)
	c.running.RUnlock()
}

// watch detaches a call that blocks without warning, as on a cold disk. It
// runs only while the connection is busy.
func (c *conn) watch() {
	turn := c.turn.Load()
	if c.watched.Swap(turn) == turn {
		if turn%2 == 1 {
			c.handOver(turn)
		} else {
			c.watching.Store(false)
			if c.turn.Load() == turn || !c.watching.CompareAndSwap(false, true) {
				return
			}
		}
	}
	c.watchdog.Reset(watchdogPeriod)
}

// next reads one record (RFC 5531 section 11).
func (c *conn) next() (*Call, error) {
	if _, err := c.in.Peek(1); err != nil {
		return nil, err
	}
	c.expect()
	defer c.receiving.Store(false)
	call := newCall(c, c.remote, c.local)
	record := call.smallIn[:0]
	for last := false; !last; {
		mark, err := c.in.Peek(markSize)
		if err == nil {
			header := binary.BigEndian.Uint32(mark)
			last = header&lastFragment != 0
			_, _ = c.in.Discard(markSize) // they were peeked
			record, err = c.readFragment(call, record, int(header&^lastFragment), last)
		}
		if err != nil {
			call.free()
			return nil, err
		}
	}
	call.Args = xdr.NewDecoder(record)
	return call, nil
}

func (c *conn) readFragment(call *Call, record []byte, n int, last bool) ([]byte, error) {
	size := len(record) + n
	if size > maxRecord || n == 0 && !last || size > smallRecord && !c.server.allows(c.remote) {
		c.server.log.Debug("closing a connection over a bad record", "client", c.remote, "bytes", size)
		return nil, xdr.ErrMalformed
	}
	if size > cap(record) {
		// A mere announcement earns no memory: the peer sends something first.
		if _, err := c.in.Peek(min(n, smallRecord)); err != nil {
			return nil, err
		}
		want := maxRecord
		if last {
			want = size
		}
		c.flush()
		c.receiving.Store(false) // this wait is not the peer's fault
		if err := call.takeBuffer(want); err != nil {
			return nil, err
		}
		c.expect()
		record = append(call.large.data[:0], record...)
	}
	_, err := io.ReadFull(c.in, record[len(record):size])
	return record[:size], err
}

// send writes a reply. The leader may leave a small one in the batch, since it
// flushes before it waits.
func (c *conn) send(call *Call, mayBatch bool) {
	reply, piped := call.Reply.Buf, call.piped()
	binary.BigEndian.PutUint32(reply, uint32(len(reply)-markSize+piped)|lastFragment)

	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	if mayBatch && piped == 0 && len(reply) <= smallRecord && (c.batch != nil || c.in.Buffered() > 0) {
		if c.batch == nil {
			c.batch = batches.Get().(*[]byte)
		}
		if *c.batch = append(*c.batch, reply...); len(*c.batch) >= maxBatch {
			c.flushLocked()
		}
		return
	}
	c.flushLocked()
	if piped > 0 {
		c.write(func() error { return call.pipe.drain(c.sock, reply) })
	} else {
		c.writeBytes(reply)
	}
}

func (c *conn) flush() {
	// Whoever holds the lock is a detached call, which sends the batch first.
	if c.writeMu.TryLock() {
		c.flushLocked()
		c.writeMu.Unlock()
	}
}

func (c *conn) flushLocked() {
	if c.batch != nil {
		c.writeBytes(*c.batch)
		*c.batch = (*c.batch)[:0]
		batches.Put(c.batch)
		c.batch = nil
	}
}

func (c *conn) writeBytes(p []byte) {
	c.write(func() error { _, err := c.sock.Write(p); return err })
}

// write runs a write where the sweeper can see that it is stalled.
func (c *conn) write(do func() error) {
	c.drained.Store(c.server.clock.Load())
	c.sending.Store(true)
	if do() != nil {
		c.abort()
	}
	c.sending.Store(false)
}

func (c *conn) abort() {
	c.cancel()
	c.sock.Close()
}

// finish ends the connection once every call that was read has its reply.
func (c *conn) finish() {
	c.cancel()
	c.flush()
	c.running.Lock()
	c.watchdog.Stop()
	if c.server.stopping.Load() && c.sock.CloseWrite() == nil && c.sock.SetReadDeadline(time.Now().Add(time.Second)) == nil {
		// Closing with unread calls would send a reset, which can overtake the last replies.
		_, _ = io.Copy(io.Discard, c.sock)
	}
	c.sock.Close()
	c.server.forget(c)
}

// overdue reports whether the peer has kept us waiting for too long.
func (c *conn) overdue(now int64, stall time.Duration) bool {
	silent, blocked := time.Duration(now-c.heard.Load()), time.Duration(now-c.drained.Load())
	late := max(silent, time.Duration(now-c.earned.Load()))
	return c.receiving.Load() && late > stall || c.sending.Load() && blocked > stall ||
		silent > idleTimeout && c.detached.Load() == 0 && c.turn.Load()%2 == 0
}

func addrOf(a net.Addr) netip.Addr {
	switch a := a.(type) {
	case *net.TCPAddr:
		return a.AddrPort().Addr().Unmap().WithZone("")
	case *net.UDPAddr:
		return a.AddrPort().Addr().Unmap().WithZone("")
	}
	return netip.Addr{}
}
