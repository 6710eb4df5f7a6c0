//go:build linux

package nfs4

import (
	"hash/crc32"

	"github.com/nestfs/nestfs/nfsserver/internal/nfs4/clients"
	"github.com/nestfs/nestfs/nfsserver/internal/nfs4/wire"
)

func (c *compound) sequence() error {
	const callbackPathDown = 0x201 // for the client, and for this session
	q := clients.Sequence{Size: uint32(c.Size), Ops: c.count}
	q.Session, q.Sequence, q.Slot = wire.ReadSessionID(&c.Args), c.Args.Uint32(), c.Args.Uint32()
	c.Args.Uint32() // sa_highest_slotid
	q.MustKeep = c.Args.Bool()
	if err := c.argsErr(); err != nil {
		return err
	}
	q.Fingerprint = c.fingerprint()
	turn, err := c.program.Clients.Begin(q, c.Call)
	if err != nil {
		return err
	}
	c.turn = turn
	if turn.Reply != nil {
		return nil
	}
	var flags uint32
	if turn.NeedsBackChannel() {
		flags = callbackPathDown
	}
	c.mustKeep = q.MustKeep && !c.isLast() // SEQUENCE alone is never refused for its reply
	c.Reply.Fixed(q.Session[:])
	c.Reply.Uint32s(q.Sequence, q.Slot, turn.Limits.Slots-1, turn.Limits.Slots-1, flags)
	return nil
}

// fingerprint covers the caller, and the start and the length of the other operations.
func (c *compound) fingerprint() uint32 {
	rest := c.Args.Rest()
	return crc32.Update(c.Cred.UID^uint32(len(rest))<<8, crc32.IEEETable, rest[:min(len(rest), 256)])
}
