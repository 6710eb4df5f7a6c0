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
	"time"

	"github.com/nestfs/nestfs/nfsserver/nfsclient"
	"github.com/nestfs/nestfs/test/copytest"
	"github.com/nestfs/nestfs/test/must"
)

func TestWhichAnswersAreRepeated(t *testing.T) {
	server := copytest.Serve(t, copytest.Options{NoNFS4: true})
	l := must.Get(Connect(t.Context(), func(context.Context) (net.Conn, error) {
		return net.Dial("tcp", "127.0.0.1:"+server.Port)
	}, time.Minute))(t)
	defer l.Close()
	broken := fmt.Errorf("read: %w", syscall.ECONNRESET)
	for _, answers := range [][]error{
		{syscall.ENOENT}, {syscall.EAGAIN, nil}, {broken, syscall.ENOENT}, slices.Repeat([]error{broken}, maxTries),
	} {
		calls := 0
		err := l.Do(func(*nfsclient.Client) error {
			calls++
			return answers[min(calls, len(answers))-1]
		})
		if calls != len(answers) || !errors.Is(err, answers[len(answers)-1]) {
			t.Errorf("%v: got %v after %d calls", answers, err, calls)
		}
	}
}

func TestPatienceRunsOut(t *testing.T) {
	conn, _ := net.Pipe()
	var failure error
	l := must.Get(Connect(t.Context(), func(context.Context) (net.Conn, error) { return conn, failure }, 1))(t)
	defer l.Close()
	failure = io.EOF
	must.Contains(t, fmt.Sprint(l.Do(func(*nfsclient.Client) error { return io.EOF })), "has been away for")
}
