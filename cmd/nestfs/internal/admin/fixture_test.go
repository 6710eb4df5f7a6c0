//go:build linux

package admin

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/nestfs/nestfs/nfsserver"
	"github.com/nestfs/nestfs/nfsserver/nfsclient"
	"github.com/nestfs/nestfs/provisioner/inventory"
	"github.com/nestfs/nestfs/test/must"
)

// lender lends a standalone server's volume, and counts the loans that are out.
type lender struct {
	Standalone
	loans *atomic.Int32
}

func (l lender) Lend(context.Context, string) (inventory.Loan, error) {
	l.loans.Add(1)
	return inventory.Loan{Volume: l.Volume, Return: func() { l.loans.Add(-1) }}, nil
}

// A fixture is a server with its socket, and one volume that pods mount as /claim.
type fixture struct {
	Client
	t      *testing.T
	config nfsserver.Config
	loans  atomic.Int32

	server *nfsserver.Server
	volume *nfsserver.Volume
	web    *httptest.Server
	addr   string
}

func serve(t *testing.T, config nfsserver.Config) *fixture {
	config.Dir, config.Logger = t.TempDir(), slog.New(slog.DiscardHandler)
	must.OK(t, os.Chmod(config.Dir, 0o777))
	f := &fixture{Client: Local(config.Dir, ""), t: t, config: config}
	f.start()
	t.Cleanup(f.stop)
	return f
}

func (f *fixture) start() {
	f.server = must.Get(nfsserver.Open(f.config))(f.t)
	f.volume = must.Get(f.server.OpenVolume(nfsserver.VolumeConfig{Name: "shop/db", RootSquash: true}))(f.t)
	must.OK(f.t, f.volume.Export("/claim", nfsserver.ExportOptions{}))
	f.addr = fmt.Sprint("127.0.0.1:", must.Get(f.server.Listen(nfsserver.NFS, "127.0.0.1", 0))(f.t))
	f.serveSocket(f.volume)
}

func (f *fixture) serveSocket(v *nfsserver.Volume) {
	f.web = &httptest.Server{
		Listener: must.Get(Listen(f.server.StateDir()))(f.t),
		Config:   &http.Server{Handler: Handler(f.server, lender{Standalone{v}, &f.loans}, f.config.Logger)},
	}
	f.web.Start()
}

func (f *fixture) stop() {
	f.web.Close()
	must.OK(f.t, f.server.Shutdown(context.Background()))
	f.awaitLoans(0)
}

func (f *fixture) restart() {
	f.stop()
	f.start()
}

// restartAsIfKilled has the next server find the records as they were while the last one ran.
func (f *fixture) restartAsIfKilled() {
	dataByPath := map[string][]byte{}
	for _, name := range []string{"locks.journal", "receipts"} {
		path := filepath.Join(f.server.StateDir(), name)
		dataByPath[path] = must.Get(os.ReadFile(path))(f.t)
	}
	f.stop()
	for path, data := range dataByPath {
		must.OK(f.t, os.WriteFile(path, data, 0o600))
	}
	f.start()
}

func (f *fixture) awaitLoans(n int32) {
	f.t.Helper()
	must.Soon(f.t, "the return of loans", func() bool { return f.loans.Load() == n })
}

// open returns a version 3 client of an opening, and the opening's path.
func (f *fixture) open(o Opening) (*nfsclient.Client, string) {
	conn, opened, err := f.Open(f.t.Context(), o)
	c := nfsclient.New(must.Get(conn, err)(f.t), 0)
	f.t.Cleanup(func() { c.Close() })
	return c, opened.Path
}

// dial returns a version 3 client on the network.
func (f *fixture) dial() *nfsclient.Client {
	c := must.Get(nfsclient.Dial(f.t.Context(), f.addr, 0))(f.t)
	f.t.Cleanup(func() { c.Close() })
	return c
}

// lockAsPod takes and frees a lock on the file f.
func (f *fixture) lockAsPod() error {
	pod, l := f.dial(), nfsclient.Lock{Client: "node", Exclusive: true}
	file, _, err := pod.Lookup(must.Get(pod.Mount("/claim"))(f.t), "f")
	must.OK(f.t, err)
	if err := pod.Lock(file, l, false); err != nil {
		return err
	}
	return pod.Unlock(file, l)
}
