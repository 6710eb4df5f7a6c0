//go:build linux

package hardclient_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	gonfs "github.com/willscott/go-nfs"

	"github.com/nestfs/nestfs/nfsserver"
	"github.com/nestfs/nestfs/nfsserver/hardclient"
	"github.com/nestfs/nestfs/nfsserver/nfsclient"
	"github.com/nestfs/nestfs/test/must"
)

var directory = hardclient.Kind{Type: gonfs.FileTypeDirectory}

func TestAChangeWhoseReplyIsLostRunsOnce(t *testing.T) {
	for _, restarts := range []bool{false, true} {
		t.Run(fmt.Sprint("restart=", restarts), func(t *testing.T) {
			s := serve(t, nfsserver.VolumeConfig{})
			c := s.connect()
			var file nfsclient.Handle
			// Each of these fails if it runs twice.
			for _, change := range []func() error{
				func() error { return must.ErrOf(c.Make(c.root, "d", directory, nfsclient.Settings{})) },
				func() error { file = c.create("f").handle; return nil },
				func() error { return must.ErrOf(c.Link(file, c.root, "g")) },
				func() error { return c.SetXattr(file, "a", []byte("b"), 1) },
				func() error { return c.RemoveXattr(file, "a") },
				func() error { return must.ErrOf2(c.Rename(c.root, "g", c.root, "h")) },
				func() error { return must.ErrOf(c.Remove(c.root, "f")) },
			} {
				must.Get(c.GetAttr(c.root))(t) // so that the session is alive
				lost := make(chan struct{})
				c.loseReply.Store(new(func() {
					if restarts {
						s.restart()
					}
					close(lost)
				}))
				must.OK(t, change())
				must.Receive(t, "the loss", lost)
			}
			entries, eof, err := c.ReadDir(c.root, 0, 4096, nil)
			if err != nil || !eof || len(entries) != 2 {
				t.Errorf("want d and h, got %v, %v", entries, err)
			}
		})
	}
}

func TestACallWaitsForAServerThatIsAway(t *testing.T) {
	s := serve(t, nfsserver.VolumeConfig{})
	c := s.connect()
	s.stop()
	made := must.Background(func() error { return must.ErrOf(c.Make(c.root, "d", directory, nfsclient.Settings{})) })
	must.Contains(t, must.Receive(t, "a warning", c.warnings), "waiting for the server")
	s.start()
	must.OK(t, must.Receive(t, "the call", made), must.ErrOf(os.Stat(s.path("d"))))
	must.Contains(t, must.Receive(t, "the all-clear", c.warnings), "is back")
}

func TestCallersThatGiveUpLeaveTheirSlotsInOrder(t *testing.T) {
	s := serve(t, nfsserver.VolumeConfig{})
	c := s.connect()
	f := c.create("f")
	must.OK(t, f.WriteAt(t.Context(), []byte("data"), 0), f.Flush(t.Context()))
	c.isCutOff.Store(true)
	c.breakConnection()
	p := make([]byte, 4)
	for range 100 { // more than there are slots
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		must.Is(t, "a read", must.ErrOf(c.As(ctx, hardclient.User{}).Read(f.handle, p, 0)), context.DeadlineExceeded)
		cancel()
	}
	c.isCutOff.Store(false)
	for range 100 {
		must.Equal(t, "the file", c.readAll(f), "data")
	}
	must.Equal(t, "the buffer of those who had gone", string(p), "\x00\x00\x00\x00")
	must.Equal(t, "sessions lost", c.Recoveries(), 0)
}

func TestAClientEndsWhenWaitingCannotHelp(t *testing.T) {
	gone := errors.New("the volume is gone")
	for want, config := range map[string]hardclient.Config{
		"has been away for 50ms": {Patience: 50 * time.Millisecond},
		gone.Error():             {},
	} {
		s := serve(t, nfsserver.VolumeConfig{})
		config.Dial = func(ctx context.Context) (net.Conn, error) {
			conn, err := s.dial(ctx)
			if err != nil && config.Patience == 0 {
				err = hardclient.Final(gone)
			}
			return conn, err
		}
		c := must.Get(hardclient.Connect(t.Context(), config))(t)
		s.stop()
		must.Contains(t, fmt.Sprint(must.ErrOf(c.As(t.Context(), hardclient.User{}).Mount("/"))), want)
		c.Close()
	}
}

func TestConnectFailsAtOnceWithTheCause(t *testing.T) {
	s := serve(t, nfsserver.VolumeConfig{})
	s.config.NoNFS4 = true
	s.restart()
	must.Is(t, "with version 4 off",
		must.ErrOf(hardclient.Connect(t.Context(), hardclient.Config{Dial: s.dial})), hardclient.ErrNoVersion42)

	hangUp := func(context.Context) (net.Conn, error) {
		ours, theirs := net.Pipe()
		return ours, theirs.Close()
	}
	must.Contains(t, fmt.Sprint(must.ErrOf(hardclient.Connect(t.Context(), hardclient.Config{Dial: hangUp}))),
		"call the server")
}

func TestCloseEndsCallsThatWait(t *testing.T) {
	s := serve(t, nfsserver.VolumeConfig{})
	c := s.connect()
	f := c.create("f")
	s.stop()
	must.OK(t, f.WriteAt(t.Context(), []byte("data"), 0))
	flushed := must.Background(func() error { return f.Flush(t.Context()) })
	must.Receive(t, "a warning", c.warnings)
	must.Equal(t, "unwritten bytes", c.Unwritten(), 4)
	c.Close()
	must.Is(t, "the flush", must.Receive(t, "the flush", flushed), hardclient.ErrClosed)
}

func TestARefusalIsABareErrno(t *testing.T) {
	c := serve(t, nfsserver.VolumeConfig{}).connect()
	f := c.create("f")
	stranger := c.As(t.Context(), hardclient.User{UID: 12345, GID: 12345})
	refusals := map[syscall.Errno]error{
		syscall.ENOENT:  must.ErrOf(c.Remove(c.root, "none")),
		syscall.EEXIST:  must.ErrOf2(c.Create(c.root, "f", nfsclient.Settings{}, hardclient.WriteOnly)),
		syscall.EISDIR:  must.ErrOf2(c.Open(c.root, hardclient.ReadOnly)),
		syscall.ENODATA: must.ErrOf(c.Xattr(f.handle, "none")),
		syscall.ENXIO:   must.ErrOf(c.Seek(f.handle, 0, false)),
	}
	if os.Geteuid() == 0 { // or else the server takes everyone for its own user
		refusals[syscall.EACCES] = must.ErrOf2(stranger.Open(f.handle, hardclient.ReadOnly))
	}
	for want, got := range refusals {
		must.Equal(t, "the refusal", got, error(want))
	}
}
