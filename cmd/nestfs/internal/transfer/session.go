package transfer

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/nestfs/nestfs/nfsserver/nfsclient"
)

const (
	// awayFor is how long a server may be away, as when its pod is replaced.
	awayFor = 5 * time.Minute
	// maxTries bounds the connections that one call may break.
	maxTries = 10
	// heartbeat keeps the connection and the session while the other side is slow.
	heartbeat   = 5 * time.Second
	callTimeout = 2 * time.Minute
	// tidyFor is how long an interrupted copy may take to remove its unfinished files.
	tidyFor = 30 * time.Second
)

// A FinalError is a failure to connect that trying again will not cure.
type FinalError struct{ error }

// Final marks an error as a [FinalError].
func Final(err error) error { return FinalError{err} }

// A Session is a connection to a server that is made again when it breaks. Each
// call made through it must do no harm if it is repeated.
type Session struct {
	job *Job
	// command ends at an interrupt, and ctx with the session. Until untie is called, one ends the other.
	command, ctx context.Context
	stop         context.CancelFunc
	untie        func() bool
	dial         func(context.Context) (net.Conn, error)
	// has42 says that the server has holes and extended attributes.
	has42 bool

	mu      sync.Mutex
	client  *nfsclient.Client
	failure error // why there will be no further client
}

// Connect starts a session, in NFSv4.2 if the server has that.
func (j *Job) Connect(ctx context.Context, dial func(context.Context) (net.Conn, error)) (*Session, error) {
	s := &Session{job: j, command: ctx, dial: dial}
	s.ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.untie = context.AfterFunc(ctx, s.stop)
	var err error
	s.client, s.has42, err = s.connect()
	if err != nil {
		s.stop()
		return nil, err
	}
	go func() {
		for pause(s.ctx, heartbeat) == nil {
			_, _ = s.current().Mount("/") // any answer will do
		}
	}()
	return s, nil
}

func (s *Session) connect() (c *nfsclient.Client, has42 bool, err error) {
	conn, err := s.dial(s.ctx)
	if err != nil {
		return nil, false, err
	}
	c = nfsclient.New(conn, callTimeout)
	newer, err := c.Version42("nestfs-cp-" + rand.Text())
	switch {
	case err == nil:
		c = newer
	case s.has42:
		conn.Close()
		return nil, false, err
	}
	context.AfterFunc(s.ctx, func() { conn.Close() })
	return c, err == nil, nil
}

// OutlastInterrupt keeps the session for a while after its context ends, so that a copy
// can remove its unfinished files. It does not wait then for a server that is away.
func (s *Session) OutlastInterrupt() {
	if s.untie() {
		context.AfterFunc(s.command, func() { time.AfterFunc(tidyFor, s.stop) })
	}
}

// Close ends the session.
func (s *Session) Close() {
	s.current().Close()
	s.stop()
}

func (s *Session) current() *nfsclient.Client {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.client
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// do makes a call until the server has answered it. A refusal is a bare errno.
func (s *Session) do(call func(*nfsclient.Client) error) error {
	began := time.Now()
	for tries := 1; ; {
		c := s.current()
		err := call(c)
		refusal, isRefusal := err.(syscall.Errno) //nolint:errorlint // a broken connection's errno is wrapped
		switch {
		case refusal == syscall.EAGAIN && time.Since(began) < awayFor:
			err = pause(s.ctx, 100*time.Millisecond)
		case err == nil || isRefusal || tries == maxTries:
			return err
		default:
			tries++
			err = s.replace(c)
		}
		if err != nil {
			return err
		}
	}
}

// ask is do for a call that has a result.
func ask[T any](s *Session, call func(*nfsclient.Client) (T, error)) (result T, err error) {
	err = s.do(func(c *nfsclient.Client) (err error) {
		result, err = call(c)
		return err
	})
	return result, err
}

// replace connects again, unless another caller has done so.
func (s *Session) replace(broken *nfsclient.Client) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.client != broken || s.failure != nil {
		return s.failure
	}
	go broken.Close()
	for began := time.Now(); s.failure == nil; {
		c, _, err := s.connect()
		_, isFinal := errors.AsType[FinalError](err)
		switch {
		case err == nil:
			s.client = c
			return nil
		case isFinal:
			s.failure = err
		case time.Since(began) > awayFor:
			s.failure = fmt.Errorf("the server has been away for %v: %w", awayFor, err)
		default:
			s.failure = cmp.Or(s.command.Err(), pause(s.ctx, 500*time.Millisecond))
		}
	}
	return s.failure
}
