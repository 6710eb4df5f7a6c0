//go:build linux

package admin

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver"
	"github.com/nestfs/nestfs/nfsserver/nfsclient"
	"github.com/nestfs/nestfs/provisioner/inventory"
	"github.com/nestfs/nestfs/test/must"
)

// lender lends a standalone server's volume, and says when a loan is returned.
type lender struct {
	Standalone
	returned chan struct{}
}

func (l lender) Lend(context.Context, string) (inventory.Loan, error) {
	return inventory.Loan{Volume: l.Volume, Return: func() { l.returned <- struct{}{} }}, nil
}

func TestAnOpeningPassesEveryGuardAndEndsWithItsConnection(t *testing.T) {
	log, dir := slog.New(slog.DiscardHandler), t.TempDir()
	nobody := []netip.Prefix{netip.MustParsePrefix("192.0.2.1/32")}
	server := must.Get(nfsserver.Open(nfsserver.Config{Dir: dir, Allow: nobody, Logger: log}))(t)
	defer func() { _ = server.Shutdown(context.Background()) }()
	volume := must.Get(server.OpenVolume(nfsserver.VolumeConfig{RootSquash: true}))(t)
	volumes := lender{Standalone{volume}, make(chan struct{}, 3)}
	web := &httptest.Server{
		Listener: must.Get(Listen(server.StateDir()))(t),
		Config:   &http.Server{Handler: Handler(server, volumes, log)},
	}
	web.Start()
	defer web.Close()
	open := func(o Opening) (*nfsclient.Client, string) {
		conn, opened, err := Local(dir, "").Open(t.Context(), o)
		return nfsclient.New(must.Get(conn, err)(t), 0), opened.Path
	}

	o := Opening{Token: rand.Text()}
	first, path := open(o)
	file := must.Get(first.Create(must.Get(first.Mount(path))(t), "f", nfsclient.Settings{}, true))(t)
	if owner := must.Get(first.GetAttr(file))(t).UID; server.RealOwners() && owner != 0 {
		t.Fatalf("root's file belongs to %d", owner)
	}
	second, _ := open(o) // as after a broken stream
	<-volumes.returned
	must.Get(second.Write(file, make([]byte, 2<<20+1), 0, false))(t)
	if size := must.Get(second.GetAttr(file))(t).Filesize; size != 2<<20+1 {
		t.Fatalf("a long write wrote %d bytes", size)
	}
	second.Close()
	<-volumes.returned

	reader, path := open(Opening{Token: rand.Text(), ReadOnly: true})
	defer reader.Close()
	root := must.Get(reader.Mount(path))(t)
	if _, err := reader.GetAttr(file); err != unix.ESTALE {
		t.Fatalf("a handle of an opening that has ended: %v", err)
	}
	if err := reader.Remove(root, "f"); err != unix.EROFS {
		t.Fatalf("a removal through a read-only opening: %v", err)
	}
	if _, _, err := reader.Lookup(root, "a/b"); !strings.Contains(fmt.Sprint(err), "one name at a time") {
		t.Fatalf("a lookup of a path: %v", err)
	}
}
