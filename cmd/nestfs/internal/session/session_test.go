//go:build linux

package session

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/nestfs/nestfs/nfsserver/hardclient"
	"github.com/nestfs/nestfs/nfsserver/nfsclient"
	"github.com/nestfs/nestfs/test/copytest"
	"github.com/nestfs/nestfs/test/must"
)

// A fixture has a session that dials a server, unless there is a failure to return first.
type fixture struct {
	*Session
	server    *copytest.Server
	interrupt context.CancelFunc

	mu       sync.Mutex
	conn     net.Conn
	failures []error
}

func inBothVersions(t *testing.T, test func(*testing.T, *fixture)) {
	for name, has42 := range map[string]bool{"4.2": true, "3": false} {
		t.Run(name, func(t *testing.T) {
			ctx, interrupt := context.WithCancel(t.Context())
			f := &fixture{server: copytest.Serve(t, copytest.Options{NoNFS4: !has42}), interrupt: interrupt}
			address := "127.0.0.1:" + f.server.Port // a restart writes the port again
			dial := func(context.Context) (net.Conn, error) { return f.dial(address) }
			f.Session = must.Get(Connect(ctx, dial, func() bool { return false }))(t)
			defer f.Close()
			must.Equal(t, "it has 4.2", f.Has42, has42)
			test(t, f)
		})
	}
}

func (f *fixture) dial(address string) (_ net.Conn, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.failures) > 0 {
		err, f.failures = f.failures[0], f.failures[1:]
		return nil, err
	}
	f.conn, err = net.Dial("tcp", address)
	return f.conn, err
}

func (f *fixture) cut(failures ...error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.failures = failures
	f.conn.Close()
}

func (f *fixture) mount() error { return must.ErrOf(f.Mount("/")) }

func TestACallWaitsForAServerThatIsAway(t *testing.T) {
	inBothVersions(t, func(t *testing.T, f *fixture) {
		f.cut(io.EOF)
		must.OK(t, f.mount())
		f.mu.Lock()
		defer f.mu.Unlock()
		must.Equal(t, "failures to come", len(f.failures), 0)
	})
}

func TestAFinalFailureEndsEveryCall(t *testing.T) {
	inBothVersions(t, func(t *testing.T, f *fixture) {
		f.cut(hardclient.Final(errors.New("forbidden")))
		for range 2 {
			must.Contains(t, fmt.Sprint(f.mount()), "forbidden")
		}
	})
}

func TestASessionThatOutlastsAnInterruptWaitsForNoServer(t *testing.T) {
	inBothVersions(t, func(t *testing.T, f *fixture) {
		f.OutlastInterrupt()
		f.interrupt()
		must.OK(t, f.mount())
		f.cut(io.EOF)
		must.Is(t, "a call", f.mount(), context.Canceled)
	})
}

func TestAFileIsWholeAndDatedAfterARestart(t *testing.T) {
	inBothVersions(t, func(t *testing.T, f *fixture) {
		root, then, data := must.Get(f.Mount("/"))(t), time.Unix(1e9, 0), copytest.Mebibytes(1, "d")
		restart := sync.OnceFunc(f.server.Restart)
		must.Get(f.Create(root, "f", nfsclient.Settings{Mode: new(uint32(0o600))}, Content{
			Data: func(write func([]byte, uint64) error) error {
				return errors.Join(write(data[:5], 0), write(data[5:], 5), write(data, 1<<20))
			},
			Finish: func(h handle) error {
				must.Get(f.GetAttr(h))(t) // so the server has had all the writes
				restart()
				return f.SetAttr(h, nfsclient.Settings{Mtime: &then})
			},
		}))(t)
		copytest.HasContent(t, f.server.Dir+"/f", copytest.Mebibytes(2, "d"))
		must.Equal(t, "its time", must.Get(os.Stat(f.server.Dir+"/f"))(t).ModTime(), then)
	})
}
