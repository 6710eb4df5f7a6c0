//go:build linux

package nfs4

import (
	"cmp"
	"math"

	"github.com/nestfs/nestfs/nfsserver/internal/locks"
	"github.com/nestfs/nestfs/nfsserver/internal/nfs4/clients"
	"github.com/nestfs/nestfs/nfsserver/internal/volume"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

func (c *compound) locksAreDurable() bool {
	return c.current.export.Volume.Durability() == volume.Strict
}

func (c *compound) readLockType() uint32 {
	kind := c.Args.Enum(wire.WriteLockWait)
	if kind == 0 {
		c.Args.Fail()
	}
	return kind
}

// readLockOwner reads a lock_owner4, whose client is the session's. The result is never nil.
func (c *compound) readLockOwner() []byte {
	c.Args.Uint64()
	return append([]byte{}, c.Args.Opaque(wire.MaxOpaque)...)
}

// lockRange checks a range of the current file. A length of all ones reaches past any end.
func (c *compound) lockRange(kind uint32, offset, length uint64) (clients.Range, error) {
	if _, err := c.enter(wire.ErrIsDir); err != nil {
		return clients.Range{}, err
	}
	r := clients.Range{
		File: c.current.file(), First: offset, Last: math.MaxUint64,
		Exclusive: kind == wire.WriteLock || kind == wire.WriteLockWait, Durable: c.locksAreDurable(),
	}
	switch {
	case length == math.MaxUint64:
	case length == 0 || length > math.MaxUint64-offset:
		return r, wire.ErrInval
	default:
		r.Last = offset + length - 1
	}
	if r.Durable {
		c.Detach() // so that one client's calls can share a sync
	}
	return r, nil
}

// checkRegular checks that the current file exists, and can be locked.
func (c *compound) checkRegular() error {
	attr, err := c.stat()
	if err != nil {
		return err
	}
	return typeError(attr)
}

func (c *compound) lock() error {
	kind, reclaim := c.readLockType(), c.Args.Bool()
	offset, length := c.Args.Uint64(), c.Args.Uint64()
	r := clients.LockRequest{Reclaim: reclaim, Waits: kind >= wire.ReadLockWait, From: c.Remote, Conn: c.Peer()}
	isNewOwner := c.Args.Bool()
	if isNewOwner {
		c.Args.Uint32() // the sequence numbers are version 4.0's
	}
	r.State = c.current.resolve(wire.ReadStateID(&c.Args))
	c.Args.Uint32()
	if isNewOwner {
		r.Owner = c.readLockOwner()
	}
	var err error
	r.Range, err = c.lockRange(kind, offset, length)
	if err == nil {
		err = c.checkRegular()
	}
	if err != nil {
		return err
	}
	id, holder, err := c.turn.Lock(r)
	if err == wire.ErrDenied {
		writeHolder(&c.Reply, holder)
	} else {
		c.writeStateID(id)
	}
	return err
}

func (c *compound) lockT() error {
	kind, offset, length, owner := c.readLockType(), c.Args.Uint64(), c.Args.Uint64(), c.readLockOwner()
	r, err := c.lockRange(kind, offset, length)
	if err == nil {
		err = c.checkRegular()
	}
	if err != nil {
		return err
	}
	if holder, found := c.turn.Client.TestLock(owner, r); found {
		writeHolder(&c.Reply, holder)
		return wire.ErrDenied
	}
	return nil
}

func (c *compound) lockU() error {
	kind, _, id := c.readLockType(), c.Args.Uint32(), wire.ReadStateID(&c.Args)
	r, err := c.lockRange(kind, c.Args.Uint64(), c.Args.Uint64())
	if err != nil {
		return err
	}
	id, err = c.turn.Client.Unlock(c.current.resolve(id), r)
	c.writeStateID(id)
	return err
}

// writeHolder writes a LOCK4denied. It leaves out the holder's client id, which would let anyone act for it.
func writeHolder(e *xdr.Encoder, holder locks.Lock) {
	const longestName = 20 // Linux has room for no more, and would fail the call with EIO
	kind := uint32(wire.ReadLock)
	if holder.Exclusive {
		kind = wire.WriteLock
	}
	e.Uint64(holder.First)
	e.Uint64(cmp.Or(holder.Length(), math.MaxUint64))
	e.Uint32(kind)
	e.Uint64(0)
	e.Text(holder.Name[:min(len(holder.Name), longestName)])
}
