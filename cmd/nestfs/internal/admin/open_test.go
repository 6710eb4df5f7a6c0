//go:build linux

package admin

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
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
	m.drop()
	f.awaitLoans(0)
	var last *nfsclient.Client
	for range maxOpenings {
		last, _ = f.open(Opening{Token: rand.Text()})
	}
	_, err := m.dial()
	must.Contains(t, fmt.Sprint(err), "wait for one to end")
	_, isFinal := errors.AsType[Refusal](err)
	must.Equal(t, "the answer is final", isFinal, false)
	last.Close()
	must.Soon(t, "a place", func() bool { return must.ErrOf(m.dial()) == nil })
}

// A mount is a version 4 client of an opening, which has locked the file f.
type mount struct {
	*nfsclient.Client
	*relay
	root, file nfsclient.Handle
}

func (f *fixture) mount() mount {
	o := Opening{Token: rand.Text()}
	m := mount{relay: &relay{dial: func() (net.Conn, error) {
		conn, opened, err := f.Open(f.t.Context(), o)
		if err == nil && !opened.SharesLocks {
			f.t.Error("the server does not say that it shares locks")
		}
		return conn, err
	}}}
	listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))(f.t)
	defer listener.Close()
	ours := must.Get(net.Dial("tcp", listener.Addr().String()))(f.t)
	go m.run(must.Get(listener.Accept())(f.t))
	f.t.Cleanup(func() { ours.Close() })
	m.Client = must.Get(nfsclient.New(ours, 0).Version42("nestfs mount/" + rand.Text() + "/node"))(f.t)
	m.root = must.Get(m.Mount("/open/" + o.Token))(f.t)
	m.file = must.Get(m.Create(m.root, "f", nfsclient.Settings{}, true))(f.t)
	must.OK(f.t, m.Lock(m.file, wholeFile, false))
	return m
}

// wantLockOfMount checks that a pod is kept out, and what an operator is told of that.
func (f *fixture) wantLockOfMount() {
	f.t.Helper()
	must.Is(f.t, "a pod's lock", f.lockAsPod(), unix.EAGAIN)
	locks := must.Get(f.Locks(f.t.Context()))(f.t)
	must.Equal(f.t, "locks", len(locks), 1)
	must.Equal(f.t, "the lock", locks[0].Volume+" "+locks[0].Path+" "+locks[0].Client, "shop/db f mount@node")
}

func TestAMountKeepsItsSessionAndItsLockAcrossADroppedStream(t *testing.T) {
	f := serve(t, nfsserver.Config{})
	m := f.mount()
	f.wantLockOfMount()
	m.drop()
	f.awaitLoans(0)
	f.wantLockOfMount()
	must.OK(t, m.Unlock(m.file, wholeFile), f.lockAsPod())
}

func TestAMountsLockOutlivesTheServerAndANodeOfItsName(t *testing.T) {
	for name, restart := range restarts {
		t.Run(name, func(t *testing.T) {
			f := serve(t, nfsserver.Config{})
			f.mount()
			restart(f)
			must.Equal(t, "locks that go with the Node", f.server.ReleaseLocks("node"), 0)
			f.wantLockOfMount()
			must.Equal(t, "locks that an operator frees", must.Get(f.ReleaseLocks(t.Context(), "mount@node"))(t), 1)
			must.OK(t, f.lockAsPod())
		})
	}
}

func TestAChangeWhoseReplyIsLostRunsOnce(t *testing.T) {
	test := func(t *testing.T, meanwhile func(*fixture)) {
		f := serve(t, nfsserver.Config{})
		m, path := f.mount(), filepath.Join(f.config.Dir, "f")
		lost, resume := make(chan struct{}), make(chan struct{})
		m.loseNextReply(func() {
			close(lost)
			<-resume
		})
		removal := must.Background(func() error { return m.Remove(m.root, "f") })
		must.Receive(t, "the first reply", lost)
		meanwhile(f)
		must.OK(t, os.WriteFile(path, nil, 0o600))
		close(resume)
		must.OK(t, must.Receive(t, "the second reply", removal), must.ErrOf(os.Stat(path)))
	}
	t.Run("with the stream", func(t *testing.T) { test(t, func(*fixture) {}) })
	for name, restart := range restarts {
		t.Run(name, func(t *testing.T) { test(t, restart) })
	}
}

func TestAVolumesEndFreesTheLocksOfAMountThatIsAway(t *testing.T) {
	f := serve(t, nfsserver.Config{})
	m := f.mount()
	m.drop()
	f.awaitLoans(0)
	f.volume.Close()
	must.Equal(t, "locks", len(f.server.Locks()), 0)

	// As when the volume comes back from the archive.
	again := must.Get(f.server.OpenVolume(nfsserver.VolumeConfig{}))(t)
	f.web.Close()
	f.serveSocket(again)
	must.Get(m.GetAttr(m.file))(t)
	if err := m.Unlock(m.file, wholeFile); err == nil {
		t.Fatal("the mount is not told that its lock has gone")
	}
}
