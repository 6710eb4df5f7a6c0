// Package redial keeps a connection to an NFSv3 server, and makes it again when it breaks.
// Version 4.2 has hardclient for that.
package redial

import (
	"context"
	"fmt"
	"net"
	"sync"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nestfs/nestfs/nfsserver/hardclient"
	"github.com/nestfs/nestfs/nfsserver/nfsclient"
)

const (
	// maxTries bounds the connections that one call may break.
	maxTries = 10
	// heartbeat keeps the connection while the other side of a copy is slow.
	heartbeat   = 5 * time.Second
	callTimeout = 2 * time.Minute
)

// A Line outlives its connections. Each call made through it must do no harm if it is repeated.
type Line struct {
	life     context.Context
	end      context.CancelFunc
	dial     func(context.Context) (net.Conn, error)
	patience time.Duration

	mu      sync.Mutex
	client  *nfsclient.Client
	failure error // why there will be no further client
}

// Connect starts a line, which ends with ctx. After its first success, dial is tried until it
// succeeds again, the patience runs out, or it fails with an error that hardclient.Final has marked.
func Connect(ctx context.Context, dial func(context.Context) (net.Conn, error), patience time.Duration) (*Line, error) {
	l := &Line{dial: dial, patience: patience}
	l.life, l.end = context.WithCancel(ctx)
	if err := l.connect(); err != nil {
		l.end()
		return nil, err
	}
	beat := func(context.Context) (bool, error) {
		_, _ = l.current().Mount("/") // any answer will do
		return false, nil
	}
	go func() { _ = wait.PollUntilContextCancel(l.life, heartbeat, false, beat) }() // it ends with the line
	return l, nil
}

func (l *Line) connect() error {
	conn, err := l.dial(l.life)
	if err != nil {
		return err
	}
	context.AfterFunc(l.life, func() { conn.Close() })
	l.client = nfsclient.New(conn, callTimeout)
	return nil
}

// Close ends the line.
func (l *Line) Close() {
	l.end()
	l.current().Close()
}

func (l *Line) current() *nfsclient.Client {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.client
}

// IsRefusal reports whether an error is the server's own answer.
func IsRefusal(err error) bool {
	_, isBare := err.(syscall.Errno) //nolint:errorlint // a broken connection's errno is wrapped
	return isBare
}

// Do makes a call until the server has answered it. A refusal is a bare errno.
func (l *Line) Do(call func(*nfsclient.Client) error) error {
	began := time.Now()
	for tries := 1; ; {
		c := l.current()
		err := call(c)
		switch {
		case err == syscall.EAGAIN && time.Since(began) < l.patience:
			time.Sleep(100 * time.Millisecond)
			err = l.life.Err()
		case err == nil || IsRefusal(err) || tries == maxTries:
			return err
		default:
			tries++
			err = l.replace(c)
		}
		if err != nil {
			return err
		}
	}
}

// Ask is Do for a call that has a result.
func Ask[T any](l *Line, call func(*nfsclient.Client) (T, error)) (result T, err error) {
	err = l.Do(func(c *nfsclient.Client) (err error) {
		result, err = call(c)
		return err
	})
	return result, err
}

// replace connects again, unless another caller has done so.
func (l *Line) replace(broken *nfsclient.Client) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.client != broken || l.failure != nil {
		return l.failure
	}
	go broken.Close()
	began := time.Now()
	l.failure = wait.PollUntilContextCancel(l.life, 500*time.Millisecond, true, func(context.Context) (bool, error) {
		switch err := l.connect(); {
		case err == nil || hardclient.IsFinal(err):
			return true, err
		case time.Since(began) > l.patience:
			return false, fmt.Errorf("the server has been away for %v: %w", l.patience, err)
		}
		return false, nil
	})
	return l.failure
}
