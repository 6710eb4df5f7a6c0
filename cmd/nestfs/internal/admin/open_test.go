//go:build linux

package admin

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver"
	"github.com/nestfs/nestfs/nfsserver/nfsclient"
	"github.com/nestfs/nestfs/test/must"
)

var wholeFile = nfsclient.Lock{Exclusive: true}

func TestAnOpeningPassesEveryGuardAndEndsWithItsConnection(t *testing.T) {
	f := serve(t, nfsserver.Config{Allow: []netip.Prefix{netip.MustParsePrefix("192.0.2.1/32")}})
	o := Opening{Token: rand.Text()}
	first, path := f.open(o)
	file := must.Get(first.Create(must.Get(first.Mount(path))(t), "f", nfsclient.Settings{}, true))(t)
	if owner := must.Get(first.GetAttr(file))(t).UID; f.server.RealOwners() && owner != 0 {
		t.Fatalf("root's file belongs to %d", owner)
	}
	second, _ := f.open(o) // as after a broken stream
	must.Equal(t, "loans", f.loans.Load(), 1)
	must.Get(second.Write(file, make([]byte, 2<<20+1), 0, false))(t)
	must.Equal(t, "the size after a long write", must.Get(second.GetAttr(file))(t).Filesize, 2<<20+1)
	must.Is(t, "a lock that has no lease", second.Lock(file, wholeFile, false), unix.ENOLCK)
	second.Close()
	f.awaitLoans(0)

	reader, path := f.open(Opening{Token: rand.Text(), ReadOnly: true})
	root := must.Get(reader.Mount(path))(t)
	must.Is(t, "a handle of an opening that has ended", must.ErrOf(reader.GetAttr(file)), unix.ESTALE)
	must.Is(t, "a removal through a read-only opening", reader.Remove(root, "f"), unix.EROFS)
	must.Contains(t, fmt.Sprint(must.ErrOf2(reader.Lookup(root, "a/b"))), "one name at a time")
}

func TestAnOpeningIsNotOnTheNetwork(t *testing.T) {
	f := serve(t, nfsserver.Config{})
	command, path := f.open(Opening{Token: rand.Text()})
	root := must.Get(command.Mount(path))(t)
	for _, pod := range []*nfsclient.Client{f.dial(), must.Get(f.dial().Version42("node"))(t)} {
		must.Is(t, "its path", must.ErrOf(pod.Mount(path)), unix.ENOENT)
		must.Is(t, "its handle", must.ErrOf(pod.GetAttr(root)), unix.ESTALE)
		must.Is(t, "a test of a lock", pod.TestLock(root, wholeFile), unix.ESTALE)
	}
}

func TestACommandThatFindsNoPlaceMayAskAgain(t *testing.T) {
	f := serve(t, nfsserver.Config{})
	m := f.mount()
	m.leave()
	var last *nfsclient.Client
	for range maxOpenings {
		last, _ = f.open(Opening{Token: rand.Text()})
	}
	_, _, err := f.Open(t.Context(), m.opening)
	must.Contains(t, fmt.Sprint(err), "wait for one to end")
	_, isFinal := errors.AsType[Refusal](err)
	must.Equal(t, "the answer is final", isFinal, false)
	last.Close()
	m.comeBack()
	must.OK(t, m.write())
}
