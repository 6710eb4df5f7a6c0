//go:build linux

package clients

import (
	"errors"
	"hash/crc32"
	"math"
	"net/netip"

	"github.com/nestfs/nestfs/nfsserver/internal/locks"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
)

// A Range is the part of a lock that a client's call gives.
type Range struct {
	File        locks.File
	First, Last uint64
	Exclusive   bool
	// Durable says that a change must be on disk before it is answered.
	Durable bool
}

// A LockRequest is the arguments of LOCK.
type LockRequest struct {
	Range
	// State names the owner's locks on the file. If Owner is not nil, it names an open instead.
	State   wire.StateID
	Owner   []byte
	Reclaim bool
	// Waits says that the client wants to hear when the range is free.
	Waits bool
	// From and Conn are where the call came from.
	From netip.Addr
	Conn locks.Conn
}

func (c *Client) lockOf(owner string, r Range) locks.Lock {
	return locks.Lock{
		// The number is only for people to tell owners apart.
		Owner: locks.Owner{Client: c.host, SVID: crc32.ChecksumIEEE([]byte(owner)), Lease: c.lease, Name: owner},
		First: r.First, Last: r.Last, Exclusive: r.Exclusive,
	}
}

func (c *Client) wholeFile(owner string) locks.Lock {
	return c.lockOf(owner, Range{Last: math.MaxUint64})
}

// TestLock is LOCKT.
func (c *Client) TestLock(owner []byte, r Range) (holder locks.Lock, found bool) {
	return c.table.locks.Test(r.File, c.lockOf(ownerName(owner), r))
}

// Lock is LOCK. With wire.ErrDenied it returns the lock that is in the way.
func (turn *Turn) Lock(r LockRequest) (id wire.StateID, holder locks.Lock, err error) {
	c := turn.Client
	c.locking.RLock()
	defer c.locking.RUnlock()
	open, owner, err := c.findLocker(r)
	if err != nil {
		return id, holder, err
	}
	l := c.lockOf(owner, r.Range)
	if err := c.table.locks.Locate(l.Owner, r.From, r.Conn); err != nil {
		return id, holder, wire.ErrNoSpc
	}
	if r.Reclaim {
		id, err = c.reclaim(open, l, r.Durable)
		return id, holder, err
	}
	holder, err = c.take(r.Range, l)
	if err == wire.ErrDenied && r.Waits {
		c.table.waiters.add(turn.session, r.File, l)
	}
	if err != nil {
		return id, holder, err
	}
	c.table.waiters.remove(r.File, l.Owner)
	id, err = c.advanceLocks(open, owner)
	return id, holder, err
}

// findLocker returns the open and the owner that a request is for.
func (c *Client) findLocker(r LockRequest) (open *holding, owner string, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	h, err := c.findOn(r.File, r.State)
	isNew := r.Owner != nil
	switch {
	case err != nil:
		return nil, "", err
	case isNew != (h.open == nil):
		return nil, "", wire.ErrBadStateID
	case isNew:
		open, owner = h, ownerName(r.Owner)
		c.dropUnusedOwner(open, owner)
		err = c.checkRoom()
	default:
		open, owner = h.open, h.owner
	}
	switch {
	case !r.Reclaim && !c.reclaimEnded:
		err = wire.ErrGrace
	case r.Exclusive && open.access&wire.ShareWrite == 0:
		err = wire.ErrOpenMode
	}
	return open, owner, err
}

// dropUnusedOwner ends an owner's unused state id under another open, whose close
// would free the locks. Linux gives a finished process's name to the next one at once.
func (c *Client) dropUnusedOwner(open *holding, owner string) {
	for _, h := range c.byFile[open.file] {
		if h.owner == owner && h.open != nil && h.open != open && !c.holdsLocks(h) {
			c.remove(h)
			return
		}
	}
}

func (c *Client) take(r Range, l locks.Lock) (holder locks.Lock, _ error) {
	manager := c.table.locks
	request := manager.Begin(r.File, l, r.Durable)
	defer request.End()
	switch err := request.Try(); {
	case err == nil:
		return holder, nil
	case errors.Is(err, locks.ErrCancelled):
		return holder, wire.ErrDelay
	case !errors.Is(err, locks.ErrConflict):
		return holder, wire.ErrNoSpc // in the table, or on the journal's disk
	}
	holder, found := manager.Test(r.File, l)
	if !found {
		holder = locks.Lock{First: l.First, Last: l.Last, Exclusive: true} // it has gone since
	}
	return holder, wire.ErrDenied
}

// advanceLocks returns the next state id of an owner's locks, which it has just
// added to. If no state id can name them, it frees them.
func (c *Client) advanceLocks(open *holding, owner string) (wire.StateID, error) {
	c.mu.Lock()
	h, err := c.hold(open.file, owner, open)
	if err == nil && c.byKey[h.open.id.Key] == nil {
		c.remove(h)
		err = wire.ErrBadStateID // it was closed meanwhile
	}
	if err == nil {
		defer c.mu.Unlock()
		return h.advance(), nil
	}
	willReclaim := c.dropped
	c.mu.Unlock()
	if !willReclaim {
		c.table.locks.ReleaseOwner(open.file, c.wholeFile(owner).Owner)
	}
	return wire.StateID{}, err
}

// Unlock is LOCKU.
func (c *Client) Unlock(id wire.StateID, r Range) (wire.StateID, error) {
	c.mu.Lock()
	h, err := c.findOn(r.File, id)
	c.mu.Unlock()
	if err != nil {
		return id, err
	}
	if h.open == nil {
		return id, wire.ErrBadStateID
	}
	if err := c.table.locks.Unlock(r.File, c.lockOf(h.owner, r), r.Durable); err != nil {
		return id, wire.ErrNoSpc
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return h.advance(), nil
}
