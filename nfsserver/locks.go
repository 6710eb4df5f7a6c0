//go:build linux

package nfsserver

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/locks"
	"github.com/nestfs/nestfs/nfsserver/internal/nlm"
	"github.com/nestfs/nestfs/nfsserver/internal/nsm"
	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
)

// locking is the part of a server that keeps locks.
type locking struct {
	locks  *locks.Manager
	agents agents
}

func (s *Server) openLocks() (err error) {
	if err := s.agents.load(s.state.path("agents.json")); err != nil {
		return err
	}
	s.locks, err = locks.Open(s.state.path("locks.journal"), s.log)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.EROFS) {
		return stateDirError(err)
	}
	return err
}

// lockPrograms returns version 3's programs for locks and for restart notices.
func (s *Server) lockPrograms(m *metrics) []rpc.Program {
	freeAll := func(client string) { s.clientRestarted(client, 0) }
	return []rpc.Program{
		m.observe(nlm.New(&s.exports, s.locks, freeAll), nlm.StatusName),
		m.observe(nsm.New(nsm.Handlers{Restarted: s.clientRestarted, Introduced: s.agentStarted}), nlm.StatusName),
	}
}

// Locks returns the locks that are held, by volume, path and offset.
func (s *Server) Locks() []Lock {
	list := []Lock{}
	for _, held := range s.locks.List() {
		l := Lock{
			Client:    held.Client,
			Owner:     held.SVID,
			Offset:    held.First,
			Length:    held.Length(),
			Exclusive: held.Exclusive,
			Version:   3,
		}
		if held.IsLeased() {
			l.Version = 4
		}
		if e := s.exports.Find(held.File.Export); e != nil {
			l.Volume, l.Path = e.Name(), e.Volume.Path(held.File.Ref)
		}
		list = append(list, l)
	}
	slices.SortFunc(list, func(a, b Lock) int {
		return cmp.Or(
			cmp.Compare(a.Volume, b.Volume), cmp.Compare(a.Path, b.Path),
			cmp.Compare(a.Offset, b.Offset), cmp.Compare(a.Client, b.Client),
		)
	})
	return list
}

// ReleaseLocks frees all of a client's locks and returns how many there were.
// A version 3 client is not told, so it must be dead or cut off for good. A
// version 4 client finds out, and its writes under those locks fail.
func (s *Server) ReleaseLocks(client string) int {
	leased := 0
	if s.ServesNFS4() {
		leased = s.version4.clients.Revoke(client)
	}
	return leased + s.locks.Release(func(_ locks.File, l locks.Lock) bool {
		return l.Client == client && (!l.IsLeased() || !s.ServesNFS4())
	})
}
