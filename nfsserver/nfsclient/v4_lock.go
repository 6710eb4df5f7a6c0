package nfsclient

import (
	"cmp"
	"fmt"
	"math"

	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

type lockOwner struct {
	file  Handle
	owner uint32
}

func (l Lock) kind() uint32 {
	if l.Exclusive {
		return wire.WriteLock
	}
	return wire.ReadLock
}

func (l Lock) writeRange(e *xdr.Encoder) {
	e.Uint64(l.Offset)
	e.Uint64(cmp.Or(l.Length, math.MaxUint64))
}

func (c version4) writeOwner(e *xdr.Encoder, l Lock) {
	e.Uint64(c.session.clientID)
	e.Text(fmt.Sprint(l.Owner))
}

// Lock never waits, as a version 4 server keeps no call open.
func (c version4) Lock(h Handle, l Lock, _ bool) error {
	access := uint32(wire.ShareRead)
	if l.Exclusive {
		access |= wire.ShareWrite
	}
	open := c.open(fmt.Sprint(l.Owner), access, func(e *xdr.Encoder) { e.Uint32s(0, wire.ClaimFH) })
	return c.on(h, open, step{wire.OpLock, func(e *xdr.Encoder) {
		e.Uint32s(l.kind(), 0) // no reclaim
		l.writeRange(e)
		e.Uint32s(1, 0) // by way of the open
		wire.CurrentState.Write(e)
		e.Uint32(0)
		c.writeOwner(e, l)
	}, func(d *xdr.Decoder) {
		latest := wire.StateID{Key: wire.ReadStateID(d).Key}
		c.session.mu.Lock()
		defer c.session.mu.Unlock()
		c.session.lockStates[lockOwner{h, l.Owner}] = latest
	}})
}

func (c version4) TestLock(h Handle, l Lock) error {
	return c.on(h, step{op: wire.OpLockT, args: func(e *xdr.Encoder) {
		e.Uint32(l.kind())
		l.writeRange(e)
		c.writeOwner(e, l)
	}})
}

// CancelLock has nothing to end, since Lock does not wait.
func (version4) CancelLock(Handle, Lock) error { return nil }

func (c version4) Unlock(h Handle, l Lock) error {
	c.session.mu.Lock()
	id, hasLocked := c.session.lockStates[lockOwner{h, l.Owner}]
	c.session.mu.Unlock()
	if !hasLocked {
		return nil
	}
	return c.on(h, step{op: wire.OpLockU, args: func(e *xdr.Encoder) {
		e.Uint32s(l.kind(), 0)
		id.Write(e)
		l.writeRange(e)
	}})
}
