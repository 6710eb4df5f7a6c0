//go:build linux

package redial

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"syscall"
	"testing"

	"github.com/nestfs/nestfs/nfsserver/nfsclient"
	"github.com/nestfs/nestfs/test/copytest"
	"github.com/nestfs/nestfs/test/must"
)

// A line dials a server, unless it has a failure to return first.
type line struct {
	conn     net.Conn
	failures []error
}

func connect(t *testing.T, ctx context.Context, o copytest.Options) (*Session, *line) {
	server, l := copytest.Serve(t, o), &line{}
	s, err := Connect(ctx, func(context.Context) (_ net.Conn, err error) {
		if len(l.failures) > 0 {
			err, l.failures = l.failures[0], l.failures[1:]
			return nil, err
		}
		l.conn, err = net.Dial("tcp", "127.0.0.1:"+server.Port)
		return l.conn, err
	})
	must.OK(t, err)
	t.Cleanup(s.Close)
	return s, l
}

func (l *line) cut(failures ...error) {
	l.failures = failures
	l.conn.Close()
}

func mount(c *nfsclient.Client) error {
	_, err := c.Mount("/")
	return err
}

func TestACallWaitsForAServerThatIsAway(t *testing.T) {
	for _, has42 := range []bool{true, false} {
		s, l := connect(t, t.Context(), copytest.Options{NoNFS4: !has42})
		l.cut(io.EOF)
		if err := s.Do(mount); err != nil || s.Has42 != has42 || len(l.failures) > 0 {
			t.Errorf("with 4.2 %v: %v, %v, %v", has42, err, s.Has42, l.failures)
		}
	}
}

func TestAFinalFailureEndsEveryCall(t *testing.T) {
	s, l := connect(t, t.Context(), copytest.Options{})
	l.cut(Final(errors.New("forbidden")))
	for range 2 {
		must.Contains(t, fmt.Sprint(s.Do(mount)), "forbidden")
	}
}

func TestWhichAnswersAreRepeated(t *testing.T) {
	s, _ := connect(t, t.Context(), copytest.Options{})
	broken := fmt.Errorf("read: %w", syscall.ECONNRESET)
	for _, answers := range [][]error{
		{syscall.ENOENT}, {syscall.EAGAIN, nil}, {broken, syscall.ENOENT}, slices.Repeat([]error{broken}, maxTries),
	} {
		calls := 0
		err := s.Do(func(*nfsclient.Client) error {
			calls++
			return answers[min(calls, len(answers))-1]
		})
		if calls != len(answers) || !errors.Is(err, answers[len(answers)-1]) {
			t.Errorf("%v: got %v after %d calls", answers, err, calls)
		}
	}
}

func TestASessionThatOutlastsAnInterruptWaitsForNoServer(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	s, l := connect(t, ctx, copytest.Options{})
	s.OutlastInterrupt()
	interrupt()
	must.OK(t, s.Do(mount))
	l.cut(io.EOF)
	if err := s.Do(mount); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
}
