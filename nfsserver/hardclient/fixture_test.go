//go:build linux

package hardclient_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/nestfs/nestfs/nfsserver"
	"github.com/nestfs/nestfs/nfsserver/hardclient"
	"github.com/nestfs/nestfs/nfsserver/nfsclient"
	"github.com/nestfs/nestfs/test/must"
)

// A server is a real one that can be stopped and started again, each time on another port.
type server struct {
	*nfsserver.Server
	t      *testing.T
	config nfsserver.Config
	volume nfsserver.VolumeConfig
	port   atomic.Int64 // 0 while it is stopped
}

func serve(t *testing.T, volume nfsserver.VolumeConfig) *server {
	volume.Durability = nfsserver.None
	config := nfsserver.Config{Dir: t.TempDir(), Logger: slog.New(slog.DiscardHandler)}
	s := &server{t: t, config: config, volume: volume}
	s.start()
	t.Cleanup(s.stop)
	return s
}

func (s *server) start() {
	s.Server = must.Get(nfsserver.Open(s.config))(s.t)
	must.OK(s.t, must.Get(s.OpenVolume(s.volume))(s.t).Export("/", nfsserver.ExportOptions{}))
	s.port.Store(int64(must.Get(s.Listen(nfsserver.NFS, "127.0.0.1", 0))(s.t)))
}

func (s *server) stop() {
	if s.port.Swap(0) != 0 {
		must.OK(s.t, s.Shutdown(context.Background()))
	}
}

func (s *server) restart() {
	s.stop()
	s.start()
}

func (s *server) path(name string) string { return filepath.Join(s.config.Dir, name) }

func (s *server) read(name string) string { return string(must.Get(os.ReadFile(s.path(name)))(s.t)) }

// A client is root's, and has a network that can fail.
type client struct {
	*hardclient.Client
	hardclient.Caller
	t    *testing.T
	root nfsclient.Handle

	// loseReply, if set, runs when the next reply has arrived. The connection breaks in its place.
	loseReply atomic.Pointer[func()]
	isCutOff  atomic.Bool
	replies   atomic.Int64 // or rather, reads that brought some
	warnings  chan string

	mu   sync.Mutex
	conn net.Conn
}

func (s *server) dial(ctx context.Context) (net.Conn, error) {
	port := s.port.Load()
	if port == 0 {
		return nil, net.ErrClosed
	}
	return new(net.Dialer).DialContext(ctx, "tcp", fmt.Sprint("127.0.0.1:", port))
}

func (s *server) connect() *client {
	c := &client{t: s.t, warnings: make(chan string, 1000)}
	c.Client = must.Get(hardclient.Connect(s.t.Context(), hardclient.Config{
		Program: "test", Warn: func(message string) { c.warnings <- message },
		Dial: func(ctx context.Context) (net.Conn, error) {
			if c.isCutOff.Load() {
				return nil, net.ErrClosed
			}
			conn, err := s.dial(ctx)
			if err != nil {
				return nil, err
			}
			c.mu.Lock()
			defer c.mu.Unlock()
			c.conn = conn
			return faultyConn{conn, c}, nil
		},
	}))(s.t)
	s.t.Cleanup(c.Close)
	c.Caller = c.As(s.t.Context(), hardclient.User{})
	c.root = must.Get(c.Mount("/"))(s.t)
	return c
}

func (c *client) breakConnection() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.conn.Close()
}

type faultyConn struct {
	net.Conn
	client *client
}

func (f faultyConn) Read(p []byte) (int, error) {
	n, err := f.Conn.Read(p)
	if n == 0 {
		return n, err
	}
	f.client.replies.Add(1)
	if then := f.client.loseReply.Swap(nil); then != nil {
		f.Close()
		(*then)()
		return 0, io.ErrUnexpectedEOF
	}
	return n, err
}

// An opened file is open for reading and writing.
type opened struct {
	*hardclient.File
	handle nfsclient.Handle
}

func (c *client) create(name string) opened {
	f, made, err := c.Create(c.root, name, nfsclient.Settings{}, hardclient.ReadWrite)
	must.OK(c.t, err)
	return opened{f, made.Handle}
}

func (c *client) open(name string) opened {
	h, _, err := c.Lookup(c.root, name)
	must.OK(c.t, err)
	f, _, err := c.Open(h, hardclient.ReadWrite)
	must.OK(c.t, err)
	return opened{f, h}
}

func (c *client) readAll(f opened) string {
	p := make([]byte, must.Get(c.GetAttr(f.handle))(c.t).Filesize+1)
	return string(p[:must.Get(c.Read(f.handle, p, 0))(c.t)])
}

func exclusive(owner string, first, last uint64) hardclient.Lock {
	return hardclient.Lock{Owner: owner, Range: hardclient.Range{First: first, Last: last, Exclusive: true}}
}

func shared(owner string, first, last uint64) hardclient.Lock {
	return hardclient.Lock{Owner: owner, Range: hardclient.Range{First: first, Last: last}}
}

const end = math.MaxUint64
