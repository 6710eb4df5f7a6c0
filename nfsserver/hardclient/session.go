package hardclient

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nestfs/nestfs/nfsserver/internal/compound"
	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/internal/wait"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

const (
	minorVersion = 2
	// laterBy is the pause after a server has said "try later".
	laterBy = 100 * time.Millisecond
)

var (
	// errSessionGone and errLater say that a call has not run.
	errSessionGone = errors.New("the session is gone")
	errLater       = errors.New("the server keeps saying to try later")
)

// A session runs each call at most once, on a slot.
type session struct {
	compound.Session
	link     *rpc.Link
	identity compound.Identity
	number   uint64 // of the sessions before it

	replacing sync.Once
	replaced  chan struct{}

	mu   sync.Mutex
	free []*compound.Slot
}

// A request is a call, without the step that puts it in a session.
type request struct {
	cred    rpc.Cred
	steps   []compound.Step
	payload []byte
	// extras are steps that follow, and whose failure is not the call's.
	extras []compound.Step
	// changes says that the call must not run twice.
	changes bool
	// under is the file whose state ids the call uses, if any.
	under *file
}

// send makes a call that needs no session.
func (s *session) send(only compound.Step) error {
	a := &attempt{steps: []compound.Step{only}}
	if err := <-a.start(s.link, request{}).Outcome(); err != nil {
		return err
	}
	return a.outcome.Err()
}

// try makes a call. The caller has a place at the gate, so a slot is free. Leave is called when the
// slot is free again, which is after try has returned if ctx ended first.
func (s *session) try(ctx context.Context, r request, leave func()) error {
	s.mu.Lock()
	slot := s.free[len(s.free)-1]
	s.free = s.free[:len(s.free)-1]
	s.mu.Unlock()
	finish := func() {
		s.mu.Lock()
		s.free = append(s.free, slot)
		s.mu.Unlock()
		leave()
	}

	a := &attempt{steps: make([]compound.Step, 0, 1+len(r.steps)+len(r.extras))}
	a.steps = append(a.steps, compound.Sequence(s.Session, slot, r.changes))
	a.steps = append(append(a.steps, r.steps...), r.extras...)
	x := a.start(s.link, r)
	answered, err := a.await(ctx, s.link, x)
	if !answered {
		a.abandon()
		go func() {
			_, _ = a.await(context.Background(), s.link, x) // only the slot needs the answer
			finish()
		}()
		return err
	}
	finish()
	return r.errorOf(a.outcome, err)
}

func (r request) errorOf(o compound.Outcome, linkErr error) error {
	switch {
	case errors.Is(linkErr, rpc.ErrNoVersion), errors.Is(linkErr, rpc.ErrDenied):
		return fmt.Errorf("%w: %w", errSessionGone, linkErr) // the server was restarted with other options
	case linkErr != nil:
		return linkErr
	case o.Done > len(r.steps):
		return nil
	}
	switch o.Status {
	case wire.ErrBadSession, wire.ErrSeqMisordered, wire.ErrSeqFalseRetry, wire.ErrBadSlot:
		return errSessionGone
	case wire.ErrDelay, wire.ErrGrace:
		return errLater
	case wire.ErrRetryUncachedRep:
		if !r.changes {
			return errLater
		}
	}
	return o.Err()
}

// An attempt is a call on the wire.
type attempt struct {
	// mu keeps the reply from being read into the memory of a caller that has gone.
	mu      sync.Mutex
	steps   []compound.Step
	outcome compound.Outcome
}

func (a *attempt) start(link *rpc.Link, r request) *rpc.Exchange {
	return link.Start(rpc.Request{
		Procedure: compound.Procedure, Cred: r.cred, Payload: r.payload,
		Args: func(e *xdr.Encoder) { compound.Encode(e, minorVersion, a.steps) },
		Results: func(d *xdr.Decoder) {
			a.mu.Lock()
			defer a.mu.Unlock()
			a.outcome = compound.Decode(d, a.steps)
		},
	})
}

// await waits for the answer to a call in a session. A slot that says "try later" may be
// running this very call, so the call is repeated as it is.
func (a *attempt) await(ctx context.Context, link *rpc.Link, x *rpc.Exchange) (answered bool, _ error) {
	for {
		select {
		case <-ctx.Done():
			return false, context.Cause(ctx)
		case err := <-x.Outcome():
			if err != nil || a.outcome != (compound.Outcome{Status: wire.ErrDelay}) {
				return true, err
			}
		}
		_ = wait.Sleep(link.Context(), laterBy) // if the link has ended, so does the call
		link.Repeat(x)
	}
}

// abandon leaves only the slot's own result to be read.
func (a *attempt) abandon() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.steps = a.steps[:1]
}
