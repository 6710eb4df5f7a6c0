//go:build linux

package nfsserver

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/nestfs/nestfs/nfsserver/nfsclient"
	"github.com/nestfs/nestfs/test/must"
)

type (
	handle   = nfsclient.Handle
	settings = nfsclient.Settings
)

// A fixture is a standalone server on a real directory and socket, and a client of it.
type fixture struct {
	*nfsclient.Client
	t      testing.TB
	config Config
	volume VolumeConfig
	// version4 makes the client speak 4.1.
	version4 bool

	server *Server
	served *Volume
	addr   string
	root   handle
}

func serve(t testing.TB, f *fixture) *fixture {
	t.Helper()
	f.t = t
	if f.config.Dir == "" {
		f.config.Dir = t.TempDir()
		must.OK(t, os.Chmod(f.config.Dir, 0o777))
	}
	f.config.Logger = slog.New(slog.DiscardHandler)
	f.start()
	t.Cleanup(f.stop)
	return f
}

func (f *fixture) start() {
	f.t.Helper()
	f.server = must.Get(Open(f.config))(f.t)
	f.served = must.Get(f.server.OpenVolume(f.volume))(f.t)
	must.OK(f.t, f.served.Export("/", ExportOptions{Listed: true}))
	f.addr = fmt.Sprint("127.0.0.1:", must.Get(f.server.Listen(NFS, "127.0.0.1", 0))(f.t))
	f.Client = must.Get(nfsclient.Dial(context.Background(), f.addr, 0))(f.t)
	if f.version4 {
		f.Client = must.Get(f.Version41("client"))(f.t)
	}
	if len(f.config.Allow) == 0 {
		f.root = must.Get(f.Mount("/"))(f.t)
	}
}

func (f *fixture) stop() {
	f.Close()
	must.OK(f.t, f.server.Shutdown(context.Background()))
}

func (f *fixture) restart() {
	f.stop()
	f.start()
}

func inEachVersion(t *testing.T, test func(t *testing.T, version4 bool)) {
	t.Run("3", func(t *testing.T) { test(t, false) })
	t.Run("4", func(t *testing.T) { test(t, true) })
}

func (f *fixture) path(names ...string) string {
	return filepath.Join(append([]string{f.config.Dir}, names...)...)
}

func (f *fixture) file(dir handle, name, content string) handle {
	f.t.Helper()
	h := must.Get(f.Create(dir, name, mode(0o666), true))(f.t)
	must.Get(f.Write(h, []byte(content), 0, false))(f.t)
	return h
}

func (f *fixture) dir(parent handle, name string) handle {
	f.t.Helper()
	return must.Get(f.Mkdir(parent, name, mode(0o777)))(f.t)
}

func (f *fixture) content(h handle) string {
	f.t.Helper()
	buf := make([]byte, 1<<20)
	return string(buf[:must.Get(f.Read(h, buf, 0))(f.t)])
}

func (f *fixture) lookup(dir handle, name string) (handle, error) {
	h, _, err := f.Lookup(dir, name)
	return h, err
}

// list returns a directory's names without the dots, calling between after each page.
func (f *fixture) list(dir handle, between func()) (names []string) {
	f.t.Helper()
	for cookie, eof := uint64(0), false; !eof; {
		var page []nfsclient.Entry
		var err error
		page, eof, err = f.ReadDir(dir, cookie, 8<<10, nil)
		must.OK(f.t, err)
		for _, e := range page {
			cookie = e.Cookie
			if e.Name != "." && e.Name != ".." {
				names = append(names, e.Name)
			}
		}
		if between != nil {
			between()
		}
	}
	return names
}

func (f *fixture) needRealOwners() {
	f.t.Helper()
	if !f.server.RealOwners() {
		must.Skip(f.t, "this test needs root")
	}
}

func mode(m uint32) settings { return settings{Mode: &m} }
