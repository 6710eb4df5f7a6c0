//go:build linux

package nfsclient_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nestfs/nestfs/nfsserver"
	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/nfsserver/nfsclient"
	"github.com/nestfs/nestfs/test/must"
)

var quiet = slog.New(slog.DiscardHandler)

func dial(t *testing.T, port int) *nfsclient.Client {
	c := must.Get(nfsclient.Dial(t.Context(), fmt.Sprint("127.0.0.1:", port), 0))(t)
	t.Cleanup(func() { c.Close() })
	return c
}

// A fixture is a client of a server on a real directory, which holds the empty file f.
type fixture struct {
	*nfsclient.Client
	version, dir string
	port         int
	root, file   nfsclient.Handle
}

func inEachVersion(t *testing.T, test func(*testing.T, fixture)) {
	for _, version := range []string{"3", "4.1", "4.2"} {
		t.Run(version, func(t *testing.T) {
			f := fixture{version: version, dir: t.TempDir()}
			server := must.Get(nfsserver.Open(nfsserver.Config{Dir: f.dir, Logger: quiet}))(t)
			t.Cleanup(func() { must.OK(t, server.Shutdown(context.Background())) })
			v := must.Get(server.OpenVolume(nfsserver.VolumeConfig{Durability: nfsserver.None}))(t)
			must.OK(t, v.Export("/a/b", nfsserver.ExportOptions{}))
			f.port = must.Get(server.Listen(nfsserver.NFS, "127.0.0.1", 0))(t)
			f.Client = dial(t, f.port)
			switch version {
			case "4.1":
				f.Client = must.Get(f.Version41("host"))(t)
			case "4.2":
				f.Client = must.Get(f.Version42("host"))(t)
			}
			f.root = must.Get(f.Mount("/a/b"))(t)
			f.file = must.Get(f.Create(f.root, "f", nfsclient.Settings{}, true))(t)
			test(t, f)
		})
	}
}

func TestAWriteOfAnySizeIsWholeAndAReadIsBounded(t *testing.T) {
	inEachVersion(t, func(t *testing.T, f fixture) {
		data := bytes.Repeat([]byte("seven b"), 400_000)
		verifier := must.Get(f.Write(f.file, data, 1, false))(t)
		if committed := must.Get(f.Commit(f.file))(t); committed != verifier {
			t.Errorf("the verifier was %x, and then %x", verifier, committed)
		}
		if !bytes.Equal(must.Get(os.ReadFile(f.dir + "/f"))(t)[1:], data) {
			t.Error("the disk has other data")
		}
		buf := make([]byte, len(data))
		if n := must.Get(f.Read(f.file, buf, 1))(t); !bytes.Equal(buf[:n], data[:1<<20]) {
			t.Errorf("a read gave %d bytes, or other data", n)
		}
	})
}

func TestOnlyVersion3ClampsATime(t *testing.T) {
	inEachVersion(t, func(t *testing.T, f fixture) {
		want := time.Unix(-1000, 0)
		must.OK(t, f.SetAttr(f.file, nfsclient.Settings{Mtime: &want, Mode: new(uint32(0o640)), Size: new(uint64(9))}))
		if f.version == "3" {
			want = time.Unix(0, 0)
		}
		a, onDisk := must.Get(f.GetAttr(f.file))(t), must.Get(os.Stat(f.dir+"/f"))(t).ModTime()
		if !a.Mtime.Equal(want) || !onDisk.Equal(want) || a.FileMode != 0o640 || a.Filesize != 9 {
			t.Errorf("got %+v, and %v on the disk; want %v", a, onDisk, want)
		}
	})
}

func TestARefusalIsTheKernelsErrno(t *testing.T) {
	inEachVersion(t, func(t *testing.T, f fixture) {
		var none nfsclient.Settings
		must.Get(f.Symlink(must.Get(f.Mkdir(f.root, "d", none))(t), "l", "target"))(t)
		must.OK(t, f.Lock(f.file, nfsclient.Lock{Client: "host", Owner: 1, Exclusive: true}, false))
		for want, got := range map[syscall.Errno]error{
			syscall.ENOENT:    f.Remove(f.root, "none"),
			syscall.EEXIST:    must.ErrOf(f.Create(f.root, "f", none, true)),
			syscall.ENOTEMPTY: f.Rmdir(f.root, "d"),
			syscall.EBADF:     must.ErrOf(f.GetAttr("no handle")),
			syscall.EAGAIN:    f.TestLock(f.file, nfsclient.Lock{Client: "host", Owner: 2}),
		} {
			if got != want {
				t.Errorf("got %v, want %v", got, want)
			}
		}
		if _, _, err := f.Lookup(f.root, "d/l"); !strings.Contains(fmt.Sprint(err), "one name at a time") {
			t.Errorf("looking up a path: %v", err)
		}
	})
}

func TestOnlyVersion42HasExtendedAttributes(t *testing.T) {
	inEachVersion(t, func(t *testing.T, f fixture) {
		err := f.SetXattr(f.file, "a", []byte("b"))
		if f.version == "4.2" && err != nil || f.version != "4.2" && err != syscall.EOPNOTSUPP {
			t.Errorf("got %v", err)
		}
	})
}

func TestThePortMapperIsAskedForTheLockManager(t *testing.T) {
	inEachVersion(t, func(t *testing.T, f fixture) {
		if port := must.Get(f.LockPort())(t); port != f.port {
			t.Errorf("got %d, want %d", port, f.port)
		}
	})
}

func TestAWriteThatTheServerTakesOnlyInPartFails(t *testing.T) {
	for name, reply := range map[string]struct{ count, committed uint32 }{
		"too few bytes": {3, wire.FileSync}, "not synced": {4, wire.Unstable},
	} {
		server := rpc.NewServer(quiet, nil, rpc.Program{
			Number: wire.NFSProgram, Low: 3, High: 3, Procedures: []string{7: "write"},
			Serve: func(c *rpc.Call) error {
				c.Reply.Uint32s(0, 0, 0, reply.count, reply.committed, 0, 0)
				return nil
			},
		})
		c := dial(t, must.Get(server.Listen("127.0.0.1", 0))(t))
		if _, err := c.Write("handle", []byte("data"), 0, true); err != io.ErrShortWrite {
			t.Errorf("%s: got %v", name, err)
		}
		must.OK(t, c.Close(), server.Shutdown(t.Context()))
	}
}
