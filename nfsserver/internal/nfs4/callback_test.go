//go:build linux

package nfs4

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nestfs/nestfs/nfsserver/internal/locks"
	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/test/must"
)

// A line is a real connection, on which the test plays the client's part in callbacks.
type line struct {
	f *fixture
	net.Conn
}

// listen runs the table's own work too. Its clock then moves, which the tests' renewals outrun.
func (f *fixture) listen() (dial func() line) {
	server := rpc.NewServer(quiet, nil, f.program)
	port, err := server.Listen("127.0.0.1", 0)
	must.OK(f.t, err)
	var running sync.WaitGroup
	running.Go(func() { f.table.Run(f.t.Context(), func(locks.File) bool { return false }) })
	f.t.Cleanup(func() {
		running.Wait()
		must.OK(f.t, server.Shutdown(context.Background()))
	})
	return func() line {
		conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", port))
		must.OK(f.t, err)
		must.OK(f.t, conn.SetDeadline(time.Now().Add(time.Minute)))
		f.t.Cleanup(func() { conn.Close() })
		return line{f, conn}
	}
}

func (l line) send(record []byte) {
	_, err := l.Write(join(words(uint32(len(record))|1<<31), record))
	must.OK(l.f.t, err)
}

func (l line) receive() []byte {
	l.f.t.Helper()
	var mark uint32
	must.OK(l.f.t, binary.Read(l, binary.BigEndian, &mark))
	record := make([]byte, mark&^(1<<31))
	_, err := io.ReadFull(l, record)
	must.OK(l.f.t, err)
	return record
}

func (l line) call(ops ...[]byte) reply {
	const header = 24
	l.send(join(words(1, 0, 2, 100003, 4, 1, 0, 0, 0, 0), request(2, ops...)))
	return reply{t: l.f.t, bytes: l.receive()[header:]}
}

// expectNotice compares a whole CB_NOTIFY_LOCK, and answers it.
func (l line) expectNotice(c *client, sequence uint32) {
	l.f.t.Helper()
	got := l.receive()
	if isReply := got[7] == 1; isReply { // to a call of ours, which may come first
		got = l.receive()
	}
	want := join(got[:4], words(0, 2, 0x4000_0000, 1, 1), words(1, 20, 0, 0, 5, 6, 0, 0, 0), words(0, 2, 0, 2),
		op(11, c.session, words(sequence, 0, 0, 0, 0)), op(13, l.f.handle("f"), c.id, text("process")))
	if !bytes.Equal(got, want) {
		l.f.t.Fatalf("the callback:\n got %x\nwant %x", got, want)
	}
	l.send(join(got[:4], words(1, 0, 0, 0, 0), words(ok, 0, 2), did(11, c.session, words(sequence, 0, 0, 0)), did(13)))
}

func (f *fixture) await(what string, holds func() bool) {
	f.t.Helper()
	for began := time.Now(); !holds(); time.Sleep(time.Millisecond) {
		if time.Since(began) > time.Minute {
			f.t.Fatal("still waiting for " + what)
		}
	}
}

func TestAWaiterIsToldOnItsOwnConnection(t *testing.T) {
	const callBack, pathDown = 2, 0x201
	f := newFixture(t)
	dial := f.listen()
	l := dial()
	b := &client{f: f, minor: 2, id: l.call(exchangeID("b", 1, 0)).chosen(opExchangeID, 8)}
	r := l.call(createSession(b.id, 1, callBack, usualChannel))
	b.session = r.chosen(opCreateSession, 16)
	r.is("a back channel", did(opCreateSession, b.session, words(1, callBack), usualChannel, backChannel))
	b.endReclaim()
	wait := lockOp(b.open("f", forBoth), exclusiveWait, 0, 0, 1)

	// The holder is as version 3 makes it. It has another export, and so another handle than the notice must give.
	file, held := locks.File{Export: f.readOnly.ID, Ref: f.entry("f").Ref}, locks.Lock{Exclusive: true}
	block := func() {
		request := f.locks.Begin(file, held, false)
		defer request.End()
		must.OK(f.t, request.Try())
		b.do(f.at("f"), wait).is("it has to wait", there, deniedBy(opLock, exclusive, 0, 1, ""))
	}
	block()
	must.OK(f.t, f.locks.Unlock(file, held, false))
	l.expectNotice(b, 1)
	f.await("the answer", func() bool { return f.table.Counts().Waiters == 0 })

	block()
	must.OK(f.t, l.Close())
	f.await("a request for another connection", func() bool { return bytes.HasSuffix(b.do().bytes, words(pathDown)) })
	must.OK(f.t, f.locks.Unlock(file, held, false))
	l = dial()
	l.send(join(words(1, 0, 2, 100003, 4, 1, 0, 0, 0, 0), request(2, op(opBindConn, b.session, words(3, 0)))))
	l.expectNotice(b, 2)
}

func TestLargeResultsFollowEachOther(t *testing.T) {
	f := newFixture(t)
	l, c := f.listen()(), f.connect("a")
	data := strings.Repeat("0123456789abcdef", 8<<10)
	f.put("large", data)
	whole := did(opRead, words(1), text(data))
	all := read(anonymous, 0, 1<<20)
	l.call(c.sequenceOp(1, 1, 0), f.at("large"), all, all, op(opGetFH), all).
		is("copied, and then spliced", c.sequenceResult(1, 1), there, whole, whole, did(opGetFH, f.handle("large")),
			whole)
	l.call(c.sequenceOp(2, 1, 0), f.at("large"), all, write(anonymous, 0, 0, data)).
		is("before large arguments", c.sequenceResult(2, 1), there, failed(opRead, reqTooBig))
}
