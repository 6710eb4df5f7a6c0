//go:build linux

package rpc

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
	"github.com/nestfs/nestfs/test/must"
)

// The procedures of the test program.
const (
	echo = iota
	block
	blockOnce
	large
)

type testServer struct {
	*Server
	addr    string
	started atomic.Int32
	release chan struct{}
}

func newTestServer(t testing.TB) *testServer {
	s := newStillServer(t)
	go s.keepTime()
	return s
}

// newStillServer returns a server whose clock moves only when the test sweeps.
func newStillServer(t testing.TB) *testServer {
	s := &testServer{release: make(chan struct{})}
	s.Server = newServer(slog.New(slog.DiscardHandler), nil, []Program{{
		Number: 7, Low: 3, High: 3, Procedures: []string{"echo", "block", "once", "large", ""},
		Replay: func(p uint32) Replay { return map[uint32]Replay{blockOnce: Repeat}[p] },
		Serve: func(c *Call) error {
			switch c.Procedure {
			case echo:
				c.Reply.Uint32(uint32(len(c.Args.Opaque(MaxPayload))))
				return c.Args.Err()
			case large:
				if err := c.Grow(MaxPayload); err != nil {
					return err
				}
				c.Reply.Buf = c.Reply.Buf[:len(c.Reply.Buf)+MaxPayload] // its content does not matter
				return nil
			}
			c.Reply.Uint32(uint32(s.started.Add(1)))
			<-s.release // without detaching, as a disk would
			return nil
		},
	}})
	port, err := s.Listen("127.0.0.1", 0)
	must.OK(t, err)
	s.addr = fmt.Sprint("127.0.0.1:", port)
	t.Cleanup(func() { must.OK(t, s.Shutdown(context.Background())) })
	return s
}

func (s *testServer) dial(t testing.TB) net.Conn {
	conn, err := net.Dial("tcp", s.addr)
	must.OK(t, errors.Join(err, conn.SetDeadline(time.Now().Add(time.Minute))))
	t.Cleanup(func() { conn.Close() })
	return conn
}

func (s *testServer) awaitStarted(t *testing.T, n int32) {
	must.Soon(t, "the calls to start", func() bool { return s.started.Load() >= n })
}

func words(values ...uint32) []byte {
	var e xdr.Encoder
	e.Uint32s(values...)
	return e.Buf
}

func record(body []byte) []byte { return append(words(uint32(len(body))|lastFragment), body...) }

func callTo(xid, procedure uint32) []byte { return words(xid, 0, 2, 7, 3, procedure, 0, 0, 0, 0, 0) }

func send(t testing.TB, conn net.Conn, data []byte) {
	t.Helper()
	_, err := conn.Write(data)
	must.OK(t, err)
}

func receive(t testing.TB, conn net.Conn) []byte {
	t.Helper()
	var mark uint32
	must.OK(t, binary.Read(conn, binary.BigEndian, &mark))
	body := make([]byte, mark&^lastFragment)
	_, err := io.ReadFull(conn, body)
	must.OK(t, err)
	return body
}

func TestABadCallGetsTheErrorThatFits(t *testing.T) {
	conn := newTestServer(t).dial(t)
	for name, c := range map[string][2][]byte{
		"RPC version":      {words(1, 0, 3, 7, 3, 0, 0, 0, 0, 0), words(1, 1, 1, 0, 2, 2)},
		"program":          {words(1, 0, 2, 8, 3, 0, 0, 0, 0, 0), words(1, 1, 0, 0, 0, 1)},
		"version":          {words(1, 0, 2, 7, 4, 0, 0, 0, 0, 0), words(1, 1, 0, 0, 0, 2, 3, 3)},
		"procedure":        {callTo(1, 4), words(1, 1, 0, 0, 0, 3)},
		"procedure number": {callTo(1, 1<<31), words(1, 1, 0, 0, 0, 3)},
		"arguments":        {words(1, 0, 2, 7, 3, 0, 0, 0, 0, 0, 9), words(1, 1, 0, 0, 0, 4)},
		"flavour":          {words(1, 0, 2, 7, 3, 0, 6, 0, 0, 0), words(1, 1, 1, 1, 1)},
		"too many groups":  {words(1, 0, 2, 7, 3, 0, 1, 20, 0, 0, 0, 0, 17, 0, 0), words(1, 1, 1, 1, 1)},
	} {
		send(t, conn, record(c[0]))
		if got := receive(t, conn); !bytes.Equal(got, c[1]) {
			t.Errorf("bad %s: got %x, want %x", name, got, c[1])
		}
	}
}

func TestFragmentsMakeOneRecordUpToTheLimit(t *testing.T) {
	conn := newTestServer(t).dial(t)
	body := slices.Concat(words(1, 0, 2, 7, 3, echo, 0, 0, 0, 0, MaxPayload), make([]byte, MaxPayload))
	for _, part := range [][]byte{body[:3], body[3:4000], body[4000:90_000]} {
		send(t, conn, append(words(uint32(len(part))), part...))
	}
	send(t, conn, record(body[90_000:]))
	if got := receive(t, conn); !bytes.HasSuffix(got, words(0, MaxPayload)) {
		t.Fatalf("got %x", got)
	}
	send(t, conn, words(maxRecord+1))
	if _, err := conn.Read(make([]byte, 1)); err != io.EOF {
		t.Fatalf("after an oversized record: %v", err)
	}
}

func TestEmptyFragmentsAreAcceptedUpToTheLimit(t *testing.T) {
	conn := newTestServer(t).dial(t)
	body, empty := callTo(1, echo), words(0)
	send(t, conn, slices.Concat(empty, words(8), body[:8], empty, words(uint32(len(body)-8)), body[8:], record(nil)))
	if got := receive(t, conn); !bytes.Equal(got, words(1, 1, 0, 0, 0, 0, 0)) {
		t.Fatalf("got %x", got)
	}
	send(t, conn, bytes.Repeat(empty, maxEmptyFragments+1))
	if _, err := conn.Read(make([]byte, 1)); err != io.EOF {
		t.Fatalf("after too many empty fragments: %v", err)
	}
}

func TestACallThatBlocksHoldsUpNoOtherUpToTheLimit(t *testing.T) {
	s := newTestServer(t)
	conn := s.dial(t)
	send(t, conn, slices.Concat(record(callTo(1, block)), record(callTo(2, echo))))
	if xid := binary.BigEndian.Uint32(receive(t, conn)); xid != 2 {
		t.Fatalf("call %d was answered first", xid)
	}
	send(t, conn, bytes.Repeat(record(callTo(3, block)), 2*maxDetachedPerConn))
	s.awaitStarted(t, maxDetachedPerConn+1)
	other := s.dial(t)
	send(t, other, record(callTo(4, echo)))
	receive(t, other)
	time.Sleep(10 * watchdogPeriod)
	if n := s.started.Load(); n != maxDetachedPerConn+1 {
		t.Errorf("%d calls of one connection are running", n)
	}
	close(s.release)
	for range 2*maxDetachedPerConn + 1 {
		receive(t, conn)
	}
}

func TestADuplicateWaitsForTheCallThatIsRunning(t *testing.T) {
	s := newTestServer(t)
	first, second := s.dial(t), s.dial(t)
	send(t, first, record(callTo(1, blockOnce)))
	s.awaitStarted(t, 1)
	send(t, second, slices.Concat(record(callTo(1, blockOnce)), record(callTo(2, echo))))
	receive(t, second)
	close(s.release)
	if a, b := receive(t, first), receive(t, second); !bytes.Equal(a, b) || s.started.Load() != 1 {
		t.Fatalf("it ran %d times, and the replies were %x and %x", s.started.Load(), a, b)
	}
}

func TestShutdownAnswersWhatHasBegun(t *testing.T) {
	s := newTestServer(t)
	conn := s.dial(t)
	send(t, conn, record(callTo(1, block)))
	s.awaitStarted(t, 1)
	time.AfterFunc(50*time.Millisecond, func() { close(s.release) })
	must.OK(t, s.Shutdown(t.Context()))
	receive(t, conn)
	if _, err := conn.Read(make([]byte, 1)); err != io.EOF {
		t.Fatalf("after the last reply: %v", err)
	}
}

func TestPeersThatStallGiveUpTheirMemory(t *testing.T) {
	s := newTestServer(t)
	for i := range 2 * maxBuffered / maxRecord {
		conn := s.dial(t)
		if i%2 == 0 {
			send(t, conn, append(words(maxRecord|lastFragment), make([]byte, 2*smallRecord)...))
		} else {
			send(t, conn, bytes.Repeat(record(callTo(1, large)), 20)) // and never reads
		}
	}
	client := NewClient(s.dial(t), time.Minute)
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			if err := client.Do(Request{Procedure: Procedure{7, 3, large}}); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
}

func TestAPeerThatReadsNothingDoesNotHoldUpAShutdown(t *testing.T) {
	s := newTestServer(t)
	conn := s.dial(t)
	send(t, conn, bytes.Repeat(record(callTo(1, large)), 40))
	receive(t, conn)
	time.Sleep(100 * time.Millisecond) // for the socket to fill
	ctx, cancel := context.WithTimeout(t.Context(), stallTimeout/2)
	defer cancel()
	must.OK(t, s.Shutdown(ctx))
}

func TestACallThatIsRunningIsNeverForgotten(t *testing.T) {
	cache := replyCache{limit: 4}
	cache.claim(CallKey{}, 0)
	for xid := range uint32(10) {
		entry, _ := cache.claim(CallKey{XID: xid + 1}, 0)
		entry.ended.Store(0)
	}
	if _, isNew := cache.claim(CallKey{}, int64(time.Hour)); isNew || len(cache.byCall) != cache.limit {
		t.Fatalf("it would run again, with %d replies kept", len(cache.byCall))
	}
}

func FuzzHeader(f *testing.F) {
	s := newTestServer(f)
	close(s.release)
	f.Add(callTo(1, echo))
	f.Add(words(1, 0, 2, 7, 3, 0, 1, 24, 0, 0, 0, 0, 1, 5, 0, 0, 0))
	f.Fuzz(func(t *testing.T, message []byte) {
		reply := s.Answer(message, netip.IPv6Loopback(), netip.IPv6Loopback(), false)
		if reply != nil && !bytes.Equal(reply[:8], append(message[:4:4], 0, 0, 0, msgReply)) {
			t.Fatalf("%x is no reply to %x", reply, message)
		}
	})
}

// Its caller withdraws an export next, and a late call would leave "stale" in its slot for the client's retry.
func TestALocalConnectionEndsOnlyAfterItsLastCall(t *testing.T) {
	s := newTestServer(t)
	listener := must.Get(net.ListenUnix("unix", &net.UnixAddr{}))(t)
	defer listener.Close()
	conn := must.Get(net.Dial("unix", listener.Addr().String()))(t)
	ended := s.ServeLocal(must.Get(listener.AcceptUnix())(t))
	served := s.connections()[0]
	send(t, conn, record(callTo(1, block)))
	s.awaitStarted(t, 1)
	must.OK(t, conn.Close())
	must.Receive(t, "the hang-up", served.ctx.Done())
	select {
	case <-ended:
		t.Error("it has ended while a call is running")
	default:
	}
	close(s.release)
	must.Receive(t, "the end", ended)
}
