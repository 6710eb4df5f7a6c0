//go:build linux

// Package export gives volumes the paths that clients mount, and turns their
// files into handles and back.
//
// # Lock order
//
// Each call shares its Export.calls from Enter to Leave, and takes every lower
// layer's locks under it. Table.mu is never held to wait for Export.calls.
package export

import (
	"net/netip"
	"sync"

	"github.com/go-git/go-billy/v5"

	"github.com/nestfs/nestfs/nfsserver/internal/volume"
	"github.com/nestfs/nestfs/nfsserver/internal/wait"
)

// An Export is a volume under one path.
type Export struct {
	ID       ID
	Path     string
	Name     func() string // for people; it gives nothing away
	Volume   *volume.Volume
	Files    billy.Filesystem
	ReadOnly bool
	NoSquash bool
	Listed   bool // by showmount
	Local    bool // only callers that have no address reach it
	FSID     uint64

	calls   sync.RWMutex // read-locked by each call in progress
	removed bool
}

// As enters the volume on the export's terms, between Enter and Leave. Waiter may be nil.
func (e *Export) As(cred volume.Cred, waiter wait.Waiter) volume.Call {
	return e.Volume.Enter(e.Terms(cred, waiter))
}

// Terms returns those with which As enters, for a caller that adds to them.
func (e *Export) Terms(cred volume.Cred, waiter wait.Waiter) volume.Terms {
	return volume.Terms{Cred: cred, ReadOnly: e.ReadOnly, NoSquash: e.NoSquash, Waiter: waiter}
}

// Leave ends a call that Enter or EnterPath began.
func (e *Export) Leave() { e.calls.RUnlock() }

// enter begins a call on e and returns it. It returns nil if e is nil, has been
// removed, or is not for a caller at that address.
func enter(e *Export, from netip.Addr) *Export {
	if e == nil || e.Local && from.IsValid() {
		return nil
	}
	// The lock is contended only by Remove, and then the answer is no.
	if !e.calls.TryRLock() {
		return nil
	}
	if e.removed {
		e.Leave()
		return nil
	}
	return e
}
