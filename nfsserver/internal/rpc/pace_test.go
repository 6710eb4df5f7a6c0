//go:build linux

package rpc

import (
	"bytes"
	"fmt"
	"net"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/must"
)

// The servers of these tests have a clock that only the test moves.

const sweepsPerSecond = int(time.Second / sweepPeriod)

var fullRecord = record(slices.Concat(words(1, 0, 2, 7, 3, echo, 0, 0, 0, 0, MaxPayload), make([]byte, MaxPayload)))

func (s *testServer) pass(d time.Duration) {
	for range d / sweepPeriod {
		s.sweep()
	}
}

func (s *testServer) waitingForBuffers() int {
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	return len(s.budget.waiters)
}

// beginRecords opens n connections that each send the start of a full record.
func (s *testServer) beginRecords(t *testing.T, n int) (conns []net.Conn) {
	for range n {
		conn := s.dial(t)
		send(t, conn, fullRecord[:2*smallRecord])
		conns = append(conns, conn)
	}
	s.awaitRecords(t, n)
	return conns
}

// awaitRecords returns once n records are being read into buffers, or wait for one.
func (s *testServer) awaitRecords(t *testing.T, n int) {
	must.Soon(t, "the records to begin", func() bool {
		begun := s.waitingForBuffers()
		for _, c := range s.connections() {
			if c.account.held.Load() > 0 && c.pace.receiving.active.Load() {
				begun++
			}
		}
		return begun == n
	})
}

// sendToAll sends data on each connection, and returns once the server has
// noticed it on each one that has a buffer.
func (s *testServer) sendToAll(t *testing.T, conns []net.Conn, data []byte) {
	for _, conn := range conns {
		send(t, conn, data)
	}
	must.Soon(t, "the server to read", func() bool {
		return !slices.ContainsFunc(s.connections(), func(c *conn) bool {
			return c.account.held.Load() > 0 && c.pace.receiving.silence(s.clock.Load()) > 0
		})
	})
}

// wantOpen checks how many connections the server still serves.
func (s *testServer) wantOpen(t *testing.T, want int) {
	t.Helper()
	open := slices.DeleteFunc(s.connections(), func(c *conn) bool { return c.ctx.Err() != nil })
	if len(open) != want {
		t.Fatalf("after %v, %d connections are open, want %d", time.Duration(s.clock.Load()), len(open), want)
	}
}

// wantServed makes one call on a new connection, while the clock stands still.
func (s *testServer) wantServed(t *testing.T, procedure uint32, payload int) {
	t.Helper()
	client := NewClient(s.dial(t), time.Minute)
	defer client.Close()
	data := slices.Concat(words(uint32(payload)), make([]byte, payload))
	must.OK(t, client.Do(Request{Procedure: Procedure{7, 3, procedure}, Payload: data}))
}

func TestSlowWritersHoldUpNoOtherCall(t *testing.T) {
	s := newStillServer(t)
	s.beginRecords(t, 48)
	s.wantServed(t, large, 0)
	s.wantServed(t, echo, MaxPayload)
}

func TestNoNumberOfWritersHoldsUpAReplyOrASmallerWrite(t *testing.T) {
	s := newStillServer(t)
	s.beginRecords(t, 2*maxBuffered/maxRecord)
	s.wantServed(t, large, 0)
	s.wantServed(t, echo, 256<<10)
}

func TestWritersThatHaveBeenSlowLeaveRoomForPromptOnes(t *testing.T) {
	s := newStillServer(t)
	var slow []net.Conn
	for range 3 {
		conns := s.beginRecords(t, 40)
		s.pass(2 * slowTransfer)
		for _, conn := range conns {
			send(t, conn, fullRecord[2*smallRecord:])
			receive(t, conn)
		}
		slow = append(slow, conns...)
	}
	for _, conn := range slow {
		send(t, conn, fullRecord[:2*smallRecord])
	}
	s.awaitRecords(t, len(slow))
	s.wantServed(t, echo, MaxPayload)
}

func TestWritersAreKeptWhileTheyKeepPace(t *testing.T) {
	s := newStillServer(t)
	room := maxBufferedPerPurpose/maxRecord + 1
	writers := s.beginRecords(t, room)
	send(t, s.dial(t), fullRecord[:2*smallRecord])
	must.Soon(t, "the budget to run out", s.budget.exhausted)
	for range 15 {
		s.pass(time.Second)
		s.sendToAll(t, writers, make([]byte, 50<<10))
	}
	s.wantOpen(t, room+1)
}

func TestWhileNobodyWaitsAWriterIsKeptUntilItStops(t *testing.T) {
	s := newStillServer(t)
	writers := s.beginRecords(t, 1)
	for range 4 {
		s.pass(stallTimeout / 2)
		s.sendToAll(t, writers, []byte{0})
	}
	s.wantOpen(t, 1)
	s.pass(stallTimeout + sweepPeriod)
	s.wantOpen(t, 0)
}

// readSome takes up to len(buf) bytes that have already arrived.
func readSome(t *testing.T, conn net.Conn, buf []byte) {
	raw, err := conn.(*net.TCPConn).SyscallConn()
	must.OK(t, err)
	must.OK(t, raw.Control(func(fd uintptr) { _, err = unix.Read(int(fd), buf) }))
	if err != unix.EAGAIN {
		must.OK(t, err)
	}
}

func TestReadersAreKeptWhileTheyKeepPace(t *testing.T) {
	// At the lower speed, one write blocks for far longer than a peer may lag.
	for _, speed := range []int{500 << 10, 64 << 10} {
		t.Run(fmt.Sprint(speed>>10, " KiB a second"), func(t *testing.T) { readSteadily(t, speed) })
	}
}

func readSteadily(t *testing.T, speed int) {
	s := newStillServer(t)
	var readers []net.Conn
	for range 60 {
		conn := s.dial(t)
		send(t, conn, bytes.Repeat(record(callTo(1, large)), 40))
		readers = append(readers, conn)
	}
	must.Soon(t, "the budget to run out", s.budget.exhausted)
	buf := make([]byte, speed/sweepsPerSecond)
	for range 2 * maxReplyLag / sweepPeriod {
		for _, conn := range readers {
			readSome(t, conn, buf)
		}
		s.sweep()
	}
	s.wantOpen(t, len(readers))
	s.wantServed(t, echo, MaxPayload)
	if n := s.detached.Load(); n > maxDetached/2 {
		t.Errorf("the readers' calls take %d of the places for calls that wait", n)
	}
}

func TestPeersThatTrickleGiveUpTheirMemory(t *testing.T) {
	s := newStillServer(t)
	writers := s.beginRecords(t, maxBuffered/maxRecord+1)
	for range maxRecordLag/sweepPeriod + 1 {
		s.sendToAll(t, writers, []byte{0})
		s.sweep()
	}
	s.wantServed(t, large, 0)
	s.wantServed(t, echo, MaxPayload)
}
