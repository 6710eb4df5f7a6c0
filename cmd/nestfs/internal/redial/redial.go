// Package redial keeps a connection to an NFS server, and makes it again when it breaks.
package redial

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"sync"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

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

type finalError struct{ error }

// Final marks an error of a dial as one that trying again will not cure.
func Final(err error) error { return finalError{err} }

// A Session outlives its connections. Each call made through it must do no harm if it is repeated.
type Session struct {
	// command ends at an interrupt, and ctx with the session. Until untie is called, one ends the other.
	command, ctx context.Context
	stop         context.CancelFunc
	untie        func() bool
	dial         func(context.Context) (net.Conn, error)
	// Has42 says that the server has holes and extended attributes.
	Has42 bool

	mu      sync.Mutex
	client  *nfsclient.Client
	failure error // why there will be no further client
}

// Connect starts a session, in NFSv4.2 if the server has that.
func Connect(ctx context.Context, dial func(context.Context) (net.Conn, error)) (*Session, error) {
	s := &Session{command: ctx, dial: dial}
	s.ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.untie = context.AfterFunc(ctx, s.stop)
	var err error
	s.client, s.Has42, err = s.connect()
	if err != nil {
		s.stop()
		return nil, err
	}
	beat := func(context.Context) (bool, error) {
		_, _ = s.current().Mount("/") // any answer will do
		return false, nil
	}
	go func() { _ = wait.PollUntilContextCancel(s.ctx, heartbeat, false, beat) }() // it ends with the session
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
	case s.Has42:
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

// IsRefusal reports whether an error is the server's own answer.
func IsRefusal(err error) bool {
	_, isBare := err.(syscall.Errno) //nolint:errorlint // a broken connection's errno is wrapped
	return isBare
}

// Do makes a call until the server has answered it. A refusal is a bare errno.
func (s *Session) Do(call func(*nfsclient.Client) error) error {
	began := time.Now()
	for tries := 1; ; {
		c := s.current()
		err := call(c)
		switch {
		case err == syscall.EAGAIN && time.Since(began) < awayFor:
			time.Sleep(100 * time.Millisecond)
			err = s.ctx.Err()
		case err == nil || IsRefusal(err) || tries == maxTries:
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

// Ask is Do for a call that has a result.
func Ask[T any](s *Session, call func(*nfsclient.Client) (T, error)) (result T, err error) {
	err = s.Do(func(c *nfsclient.Client) (err error) {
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
	began := time.Now()
	s.failure = wait.PollUntilContextCancel(s.ctx, 500*time.Millisecond, true, func(context.Context) (bool, error) {
		c, _, err := s.connect()
		switch _, isFinal := errors.AsType[finalError](err); {
		case err == nil:
			s.client = c
			return true, nil
		case isFinal:
			return false, err
		case time.Since(began) > awayFor:
			return false, fmt.Errorf("the server has been away for %v: %w", awayFor, err)
		}
		return false, s.command.Err()
	})
	return s.failure
}
