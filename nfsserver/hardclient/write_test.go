//go:build linux

package hardclient_test

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/nestfs/nestfs/nfsserver"
	"github.com/nestfs/nestfs/nfsserver/hardclient"
	"github.com/nestfs/nestfs/nfsserver/nfsclient"
	"github.com/nestfs/nestfs/test/must"
)

// cutPower restarts the server with a file as it was at its last commit.
func (s *server) cutPower(name string, committed []byte) {
	s.stop()
	must.OK(s.t, os.WriteFile(s.path(name), committed, 0o600))
	s.start()
}

func TestWritesThatTheServerLostAreSentAgainInOrder(t *testing.T) {
	then := time.Unix(1000, 0)
	for name, notice := range map[string]func(*testing.T, *client, opened){
		"at a flush": func(t *testing.T, _ *client, f opened) { must.OK(t, f.Flush(t.Context())) },
		"at a read":  func(t *testing.T, c *client, f opened) { must.Equal(t, "the file", c.readAll(f), "aBBa") },
		"at a change of time, which stays": func(t *testing.T, c *client, f opened) {
			must.Get(c.SetAttr(f.handle, nfsclient.Settings{Mtime: &then}))(t)
			must.Equal(t, "the time", must.Get(c.GetAttr(f.handle))(t).Mtime.Unix(), then.Unix())
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := serve(t, nfsserver.VolumeConfig{})
			c := s.connect()
			f := c.create("f")
			must.OK(t, f.WriteAt(t.Context(), []byte("aaaa"), 0), f.WriteAt(t.Context(), []byte("BB"), 1))
			must.Equal(t, "the file", c.readAll(f), "aBBa")
			s.cutPower("f", nil)
			notice(t, c, f)
			must.Equal(t, "the disk", s.read("f"), "aBBa")
		})
	}
}

func TestAFileIsWhatWasWrittenWhateverBreaks(t *testing.T) {
	for seed := range uint64(4) {
		random := rand.New(rand.NewPCG(seed, 0))
		s := serve(t, nfsserver.VolumeConfig{})
		c, ctx := s.connect(), t.Context()
		f := c.create("f")
		var model []byte
		resize := func(size int) { model = append(model, make([]byte, max(0, size-len(model)))...)[:size] }
		next := 0
		for step := range 400 {
			switch dice := random.IntN(100); {
			case dice < 70:
				if random.IntN(2) == 0 || next > 3<<20 {
					next = random.IntN(2 << 20)
				}
				data := bytes.Repeat([]byte{byte(step) | 1}, 1+random.IntN(1<<random.IntN(21)))
				must.OK(t, f.WriteAt(ctx, data, uint64(next)))
				resize(max(len(model), next+len(data)))
				next += copy(model[next:], data)
			case dice < 74:
				must.OK(t, f.Append(ctx, []byte("tail")))
				model = append(model, "tail"...)
			case dice < 78:
				resize(random.IntN(2 << 20))
				must.Get(c.SetAttr(f.handle, nfsclient.Settings{Size: new(uint64(len(model)))}))(t)
			case dice < 84:
				what := fmt.Sprintf("seed %d, step %d: all is read", seed, step)
				must.Equal(t, what, c.readAll(f) == string(model), true)
			case dice < 90:
				must.OK(t, f.Sync(ctx))
			case dice < 96:
				c.breakConnection()
			default:
				s.restart()
			}
		}
		must.OK(t, f.Close(ctx))
		must.Equal(t, fmt.Sprintf("seed %d: all is on the disk", seed), s.read("f") == string(model), true)
		must.Equal(t, "unwritten bytes", c.Unwritten(), 0)
	}
}

func TestAFailedWriteReachesEachCloseAndOneSync(t *testing.T) {
	c, ctx := serve(t, nfsserver.VolumeConfig{Limit: 1 << 19}).connect(), t.Context()
	f, other := c.create("f"), c.open("f")
	must.OK(t, f.WriteAt(ctx, make([]byte, 1<<20), 0))
	for range 2 {
		must.Is(t, "a flush", f.Flush(ctx), syscall.ENOSPC)
	}
	must.Is(t, "the next write", f.WriteAt(ctx, []byte("x"), 0), syscall.ENOSPC)
	must.Is(t, "the first sync", f.Sync(ctx), syscall.ENOSPC)
	must.Is(t, "another File's sync", other.Sync(ctx), syscall.ENOSPC)
	must.OK(t, f.WriteAt(ctx, []byte("x"), 0), f.Sync(ctx), c.open("f").Sync(ctx), f.Close(ctx))
}

func TestWritingWaitsWhenTheMemoryIsFull(t *testing.T) {
	s := serve(t, nfsserver.VolumeConfig{})
	c := s.connect()
	f := c.create("f")
	s.stop()
	data := bytes.Repeat([]byte("12345678"), 5<<20)
	ctx, cancel := context.WithCancel(t.Context())
	written := must.Background(func() error { return f.WriteAt(ctx, data, 0) })
	must.Soon(t, "a full memory", func() bool { return c.Unwritten() == 32<<20 })
	cancel()
	must.Is(t, "the write", must.Receive(t, "the write", written), context.Canceled)
	s.start()
	must.OK(t, f.WriteAt(t.Context(), data[32<<20:], 32<<20), f.Close(t.Context()))
	must.Equal(t, "all is on the disk", s.read("f") == string(data), true)
}

func TestAHoleStaysWhenTheServerRestarts(t *testing.T) {
	s := serve(t, nfsserver.VolumeConfig{})
	c, ctx := s.connect(), t.Context()
	f := c.create("f")
	must.OK(t, f.WriteAt(ctx, bytes.Repeat([]byte("x"), 3<<16), 0), c.Allocate(f.handle, 1<<16, 1<<16, true))
	s.restart()
	must.OK(t, f.Flush(ctx))
	must.Equal(t, "the hole", must.Get(c.Seek(f.handle, 0, true))(t), 1<<16)
	must.Equal(t, "the data after it", must.Get(c.Seek(f.handle, 1<<16, false))(t), 2<<16)
}

func TestAFileThatIsOpenForReadingTakesNoWrite(t *testing.T) {
	c := serve(t, nfsserver.VolumeConfig{}).connect()
	f, _, err := c.Open(c.create("f").handle, hardclient.ReadOnly)
	must.OK(t, err)
	must.Is(t, "a write", f.WriteAt(t.Context(), []byte("x"), 0), syscall.EBADF)
}
