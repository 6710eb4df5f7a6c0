package nfsclient

import (
	"fmt"
	"math"

	"github.com/nestfs/nestfs/nfsserver/internal/compound"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
)

type lockOwner struct {
	file  Handle
	owner uint32
}

func (l Lock) asRange() compound.Range {
	r := compound.Range{First: l.Offset, Last: l.Offset + l.Length - 1, Exclusive: l.Exclusive}
	if l.Length == 0 {
		r.Last = math.MaxUint64
	}
	return r
}

// Lock never waits, as a version 4 server keeps no call open.
func (c version4) Lock(h Handle, l Lock, _ bool) error {
	access := uint32(wire.ShareRead)
	if l.Exclusive {
		access |= wire.ShareWrite
	}
	owner := c.owner(fmt.Sprint(l.Owner))
	granted := func(id wire.StateID) {
		c.session.mu.Lock()
		defer c.session.mu.Unlock()
		c.session.lockStates[lockOwner{h, l.Owner}] = id
	}
	return c.on(h, compound.Open(owner, access, compound.Current, nil),
		compound.Lock(compound.Locking{Range: l.asRange(), Owner: owner, Open: wire.CurrentState}, granted))
}

func (c version4) TestLock(h Handle, l Lock) error {
	return c.on(h, compound.TestLock(c.owner(fmt.Sprint(l.Owner)), l.asRange(), new(compound.Range)))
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
	return c.on(h, compound.Unlock(id, l.asRange()))
}
