//go:build linux

package admin

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"math"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver"
	"github.com/nestfs/nestfs/nfsserver/hardclient"
	"github.com/nestfs/nestfs/nfsserver/nfsclient"
	"github.com/nestfs/nestfs/test/must"
)

var mountsLock = hardclient.Lock{Owner: "sqlite", Range: hardclient.Range{Last: math.MaxUint64, Exclusive: true}}

// A mount is a client that recovers, on an opening. It has the file f open and locked.
type mount struct {
	hardclient.Caller
	f       *fixture
	ctx     context.Context
	opening Opening
	root    nfsclient.Handle
	file    *hardclient.File

	mu     sync.Mutex
	stream *stream
	isAway bool
}

// A stream loses every reply once a call has named the file "victim", if isLossy is set.
type stream struct {
	net.Conn
	isLossy, isDeaf, hasLost atomic.Bool
}

func (s *stream) Write(p []byte) (int, error) {
	if s.isLossy.Load() && bytes.Contains(p, []byte("victim")) {
		s.isDeaf.Store(true)
	}
	return s.Conn.Write(p)
}

func (s *stream) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if !s.isDeaf.Load() {
		return n, err
	}
	s.hasLost.Store(true)
	_, _ = io.Copy(io.Discard, s.Conn) // until it is closed
	return 0, io.EOF
}

func (f *fixture) mount() *mount {
	ctx, cancel := context.WithTimeout(f.t.Context(), time.Minute)
	f.t.Cleanup(cancel)
	m := &mount{f: f, ctx: ctx, opening: Opening{Token: rand.Text()}}
	client := must.Get(hardclient.Connect(ctx, hardclient.Config{Dial: m.dial, Program: "mount"}))(f.t)
	f.t.Cleanup(client.Close)
	m.Caller = client.As(ctx, hardclient.User{})
	m.root = must.Get(m.Mount("/open/" + m.opening.Token))(f.t)
	var err error
	m.file, _, err = m.Create(m.root, "f", nfsclient.Settings{}, hardclient.ReadWrite)
	must.OK(f.t, err)
	must.Get(m.file.Lock(ctx, mountsLock))(f.t)
	return m
}

func (m *mount) dial(ctx context.Context) (net.Conn, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.isAway {
		return nil, errors.New("the laptop is asleep")
	}
	conn, opened, err := m.f.Open(ctx, m.opening)
	if err != nil {
		return nil, err
	}
	if !opened.SharesLocks {
		return nil, hardclient.Final(errors.New("the server does not share locks"))
	}
	m.stream = &stream{Conn: conn}
	return m.stream, nil
}

// leave drops the stream, and returns once the server has let go of the volume.
func (m *mount) leave() {
	m.mu.Lock()
	m.isAway = true
	m.stream.Close()
	m.mu.Unlock()
	m.f.awaitLoans(0)
}

func (m *mount) comeBack() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.isAway = false
}

// write writes under the lock, as far as the server's disk.
func (m *mount) write() error {
	return errors.Join(m.file.WriteAt(m.ctx, []byte("row"), 0), m.file.Sync(m.ctx))
}

// wantLockOfMount checks that a pod is kept out, and returns the holder that an operator is told of.
func (f *fixture) wantLockOfMount() (client string) {
	f.t.Helper()
	must.Is(f.t, "a pod's lock", f.lockAsPod(), unix.EAGAIN)
	locks := must.Get(f.Locks(f.t.Context()))(f.t)
	must.Equal(f.t, "locks", len(locks), 1)
	must.Equal(f.t, "the file", locks[0].Volume+" "+locks[0].Path, "shop/db f")
	must.Contains(f.t, locks[0].Client, "mount@")
	return locks[0].Client
}

// afterEachBreak runs a test for each thing that can happen to the server while a stream is down.
func afterEachBreak(t *testing.T, test func(t *testing.T, f *fixture, meanwhile func())) {
	for name, meanwhile := range map[string]func(*fixture){
		"nothing": func(*fixture) {}, "a stop": (*fixture).restart, "a kill": (*fixture).restartAsIfKilled,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := serve(t, nfsserver.Config{})
			test(t, f, func() { meanwhile(f) })
		})
	}
}

func TestAMountKeepsItsOpenFileAndItsLockWhileItIsAway(t *testing.T) {
	afterEachBreak(t, func(t *testing.T, f *fixture, meanwhile func()) {
		m := f.mount()
		m.leave()
		meanwhile()
		must.Equal(t, "locks that go with a Node of its name", f.server.ReleaseLocks(must.Get(os.Hostname())(t)), 0)
		f.wantLockOfMount()
		m.comeBack()
		must.OK(t, m.write())
		f.wantLockOfMount()
		must.OK(t, m.file.Unlock(m.ctx, mountsLock), f.lockAsPod())
	})
}

func TestAStopUnderAnOpenStreamKeepsTheMountsLock(t *testing.T) {
	f := serve(t, nfsserver.Config{})
	m := f.mount()
	f.restart()
	f.wantLockOfMount()
	must.OK(t, m.write())
}

func TestAChangeWhoseReplyIsLostRunsOnce(t *testing.T) {
	afterEachBreak(t, func(t *testing.T, f *fixture, meanwhile func()) {
		m, path := f.mount(), filepath.Join(f.config.Dir, "victim")
		must.OK(t, os.WriteFile(path, nil, 0o600))
		lossy := m.stream
		lossy.isLossy.Store(true)
		removal := must.Background(func() error { return must.ErrOf(m.Remove(m.root, "victim")) })
		must.Soon(t, "the removal", func() bool { return lossy.hasLost.Load() && must.ErrOf(os.Stat(path)) != nil })
		m.leave()
		meanwhile()
		must.OK(t, os.WriteFile(path, nil, 0o600))
		m.comeBack()
		must.OK(t, must.Receive(t, "the reply", removal), must.ErrOf(os.Stat(path)))
	})
}

func TestAMountWritesNothingUnderALockThatWentWhileItWasAway(t *testing.T) {
	for name, free := range map[string]func(*fixture){
		"by an operator": func(f *fixture) { must.Get(f.ReleaseLocks(f.t.Context(), f.wantLockOfMount()))(f.t) },
		"with its volume, which is restored": func(f *fixture) {
			f.volume.Close()
			f.web.Close()
			f.serveSocket(must.Get(f.server.OpenVolume(nfsserver.VolumeConfig{}))(f.t))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := serve(t, nfsserver.Config{})
			m := f.mount()
			m.leave()
			free(f)
			must.Equal(t, "locks", len(f.server.Locks()), 0)
			m.comeBack()
			must.Is(t, "a write", m.write(), unix.EIO)
			must.Equal(t, "the file", string(must.Get(os.ReadFile(filepath.Join(f.config.Dir, "f")))(t)), "")
		})
	}
}
