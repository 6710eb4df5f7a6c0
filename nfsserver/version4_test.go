//go:build linux

package nfsserver

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/nsm"
	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/nfsclient"
	"github.com/nestfs/nestfs/test/must"
)

func TestTheVersionsKeepEachOtherOut(t *testing.T) {
	f := serve(t, &fixture{})
	four := must.Get(f.Version41("carol"))(t)
	file, lock := f.file(f.root, "f", ""), nfsclient.Lock{Exclusive: true}
	must.OK(t, f.Lock(file, alice, false))
	must.Is(t, "version 4, beside version 3", four.Lock(file, lock, false), unix.EAGAIN)
	must.OK(t, f.Unlock(file, alice))
	must.OK(t, four.Lock(file, lock, false))
	must.Is(t, "version 3, beside version 4", f.Lock(file, alice, false), unix.EAGAIN)

	f.restart()
	// As its statd says, which knows nothing of version 4.
	must.OK(t, nsm.Notify(f.monitorAt("127.0.0.1"), "carol", 3, 0))
	held := f.server.Locks()
	must.Equal(t, "locks after a restart", len(held), 1)
	must.Equal(t, "whose", fmt.Sprint(held[0].Client, held[0].Version), "carol4")
	must.Is(t, "version 3, after the restart", f.Lock(file, alice, false), unix.EAGAIN)
	must.Equal(t, "locks that an operator frees", f.server.ReleaseLocks("carol"), 1)
	must.OK(t, f.Lock(file, alice, false))
}

func TestWithVersion4OffItsLocksGiveWay(t *testing.T) {
	f := serve(t, &fixture{})
	file := f.file(f.root, "f", "")
	must.OK(t, must.Get(f.Version41("carol"))(t).Lock(file, nfsclient.Lock{Exclusive: true}, false))
	f.config.NoNFS4 = true
	f.restart()
	must.Is(t, "a session", must.ErrOf(f.Version41("carol")), rpc.ErrNoVersion)
	must.OK(t, f.Lock(file, alice, false))
}

func TestVersion4HasTheSameWalls(t *testing.T) {
	f := serve(t, &fixture{volume: VolumeConfig{RootSquash: true}, version4: true})
	must.Is(t, "the state directory", must.ErrOf(f.lookup(f.root, DefaultStateDir)), unix.ENOENT)
	f.needRealOwners()
	must.Equal(t, "root's file belongs to", must.Get(f.GetAttr(f.file(f.root, "f", "")))(t).UID, 65534)

	closed := serve(t, &fixture{config: Config{Allow: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}}})
	must.Is(t, "a client from elsewhere", must.ErrOf(closed.Version41("carol")), rpc.ErrDenied)
}

func TestALeaseThatNoClientCouldKeepIsRefused(t *testing.T) {
	_, err := Open(Config{Dir: t.TempDir(), Lease: time.Second})
	must.Equal(t, "the error", fmt.Sprint(err), "the NFSv4 lease is 1s; use whole seconds from 10s to 1h0m0s")
}
