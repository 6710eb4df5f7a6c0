package hardclient

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/nestfs/nestfs/nfsserver/internal/wait"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
)

// maxBadStates bounds the recoveries after which a server may still refuse one call's state id.
const maxBadStates = 3

// call makes a request until the server has answered it.
func (c *Client) call(ctx context.Context, r request) error {
	return c.callAs(ctx, func(*session) (request, error) { return r, nil })
}

// callAs is call for a request that depends on the client's state. Build makes it for each try,
// and no recovery comes between that and the reading of its results.
func (c *Client) callAs(ctx context.Context, build func(*session) (request, error)) error {
	began, badStates := time.Now(), 0
	for {
		if c.gate.Acquire(ctx, 1) != nil {
			return context.Cause(ctx)
		}
		s := c.session.Load()
		r, err := build(s)
		if err != nil {
			c.leaveGate()
			return err
		}
		switch err := s.try(ctx, r, c.leaveGate); {
		case errors.Is(err, errSessionGone):
		case errors.Is(err, wire.ErrBadStateID) && r.under != nil:
			if badStates++; badStates > maxBadStates {
				return syscall.EIO
			}
			r.under.doubt()
		case errors.Is(err, errLater) && !c.isTiredSince(began):
			if err := wait.Sleep(ctx, laterBy); err != nil {
				return err
			}
			continue
		default:
			return err
		}
		if err := c.awaitRecovery(ctx, s); err != nil {
			return err
		}
	}
}

func (c *Client) leaveGate() { c.gate.Release(1) }

func (c *Client) isTiredSince(t time.Time) bool {
	return c.config.Patience > 0 && time.Since(t) > c.config.Patience
}

// finishAnyway runs work to its end, but waits for it only until ctx ends.
func finishAnyway[T any](ctx context.Context, work func() (T, error)) (none T, _ error) {
	if ctx.Done() == nil {
		return work()
	}
	var result T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = work()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}
