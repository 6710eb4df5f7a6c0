package rpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nestfs/nestfs/nfsserver/internal/wait"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

// The pause before a link dials again doubles between these.
const firstRedial, lastRedial = 10 * time.Millisecond, 500 * time.Millisecond

// LinkConfig describes a link. Its functions must not wait, except for Dial.
type LinkConfig struct {
	// Dial is tried until it succeeds, or fails with an error that Final has marked.
	Dial func(context.Context) (net.Conn, error)
	// Patience, unless it is 0, ends the link when a call has waited that long for a connection that lasts.
	Patience time.Duration
	// Answer answers the server's own calls, whatever their program.
	Answer func(args *xdr.Decoder, reply *xdr.Encoder)
	// Reconnected is called for each connection but the first, and
	// Unreachable for each dial that fails and each connection that falls silent.
	Reconnected func()
	Unreachable func(cause error)
}

type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

// Final marks an error of a dial as one that trying again will not cure.
func Final(err error) error { return finalError{err} }

// IsFinal reports whether Final has marked an error.
func IsFinal(err error) bool {
	_, is := errors.AsType[finalError](err)
	return is
}

// A Link is a client that outlives its connections. It sends each call again, byte for
// byte, on every new connection until the call is answered. Its user bounds the calls.
// A server that has never answered is not waited for.
type Link struct {
	config  LinkConfig
	ctx     context.Context
	end     context.CancelCauseFunc
	queued  chan struct{} // has room for one signal to look at unsent
	replies atomic.Uint64

	mu         sync.Mutex
	xid        uint32
	started    uint64
	unanswered map[uint32]*Exchange
	unsent     []*Exchange
}

// An Exchange is a call on a link.
type Exchange struct {
	xid     uint32
	order   uint64
	began   time.Time
	head    []byte // the record, up to its payload
	payload []byte
	results func(*xdr.Decoder)
	outcome chan error
}

// Outcome gives one value for each start of the call: nil, once its results have been read.
func (x *Exchange) Outcome() <-chan error { return x.outcome }

// NewLink takes over its first connection.
func NewLink(first net.Conn, c LinkConfig) *Link {
	l := &Link{config: c, queued: make(chan struct{}, 1), xid: rand.Uint32(), unanswered: map[uint32]*Exchange{}}
	l.ctx, l.end = context.WithCancelCause(context.Background())
	go l.run(first)
	return l
}

// Context ends with the link, and its cause says why.
func (l *Link) Context() context.Context { return l.ctx }

// Close ends the link, and fails every call with a cause.
func (l *Link) Close(cause error) { l.end(cause) }

// Start begins a call, and does not wait. Until the call's outcome, its payload must not change.
// Its results are read on the link's own goroutine.
func (l *Link) Start(r Request) *Exchange {
	l.mu.Lock()
	l.xid++
	l.started++
	x := &Exchange{xid: l.xid, order: l.started, payload: r.Payload, results: r.Results, outcome: make(chan error, 1)}
	l.mu.Unlock()
	e := xdr.Encoder{Buf: make([]byte, markSize, 384)}
	AppendCall(&e, x.xid, r.Procedure, r.Cred)
	r.Args(&e)
	putMark(e.Buf, len(e.Buf)-markSize+len(r.Payload)+xdr.Padding(len(r.Payload)))
	x.head, x.began = e.Buf, time.Now()
	l.Repeat(x)
	return x
}

// Repeat starts a call again, after its outcome.
func (l *Link) Repeat(x *Exchange) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() != nil {
		x.outcome <- context.Cause(l.ctx)
		return
	}
	l.unanswered[x.xid] = x
	l.enqueue(x)
}

// enqueue has a record sent on this connection. The caller holds mu.
func (l *Link) enqueue(x *Exchange) {
	l.unsent = append(l.unsent, x)
	select {
	case l.queued <- struct{}{}:
	default:
	}
}

// run goes from one connection to the next, until the link ends.
func (l *Link) run(conn net.Conn) {
	defer l.failAll()
	pause := firstRedial
	for {
		repliesBefore := l.replies.Load()
		cause := l.serve(conn)
		if errors.Is(cause, errSilent) {
			l.config.Unreachable(cause)
		}
		if l.replies.Load() > repliesBefore {
			pause = firstRedial
		}
		for conn = nil; conn == nil; pause = min(2*pause, lastRedial) {
			if err := l.reasonToGiveUp(cause); err != nil {
				l.end(err)
			}
			if wait.Sleep(l.ctx, pause) != nil {
				return
			}
			if conn, cause = l.config.Dial(l.ctx); cause != nil && l.ctx.Err() == nil {
				l.config.Unreachable(cause)
			}
		}
		l.requeue()
		l.config.Reconnected()
	}
}

func (l *Link) reasonToGiveUp(cause error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.replies.Load() == 0 || IsFinal(cause) {
		return fmt.Errorf("call the server: %w", cause)
	}
	for _, x := range l.unanswered {
		if patience := l.config.Patience; patience > 0 && time.Since(x.began) > patience {
			return fmt.Errorf("the server has been away for %v: %w", patience, cause)
		}
	}
	return nil
}

func (l *Link) requeue() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unsent = nil
	for _, x := range slices.SortedFunc(maps.Values(l.unanswered), func(a, b *Exchange) int {
		return cmp.Compare(a.order, b.order)
	}) {
		l.enqueue(x)
	}
}

func (l *Link) failAll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, x := range l.unanswered {
		x.outcome <- context.Cause(l.ctx)
	}
	l.unanswered, l.unsent = nil, nil
}
