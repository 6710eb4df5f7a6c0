//go:build linux

package nfs4

import (
	"hash/crc32"

	"github.com/nestfs/nestfs/nfsserver/internal/nfs4/clients"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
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
	q.Fingerprint, q.ReplySize = c.fingerprint(), uint32(c.ReplySize()+sequenceResult)
	c.use = q.SlotUse
	turn, err := c.program.Clients.Begin(q, c.Call)
	if err == wire.ErrBadSession && c.count <= recallChannel.MaxOps && c.hasReceipt() {
		c.isRecalled, c.turn.Limits = true, recallChannel
		c.writeSequence(q, q.Slot, 0)
		return nil
	}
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
	c.mustKeep = q.MustKeep
	c.writeSequence(q, turn.Limits.Slots-1, flags)
	return nil
}

// sequenceResult is the size of what writeSequence writes.
const sequenceResult = len(wire.SessionID{}) + 5*4

func (c *compound) writeSequence(q clients.Sequence, highestSlot, flags uint32) {
	c.Reply.Fixed(q.Session[:])
	c.Reply.Uint32s(q.Sequence, q.Slot, highestSlot, highestSlot, flags)
}

// fingerprint covers the caller, and the start and the length of the other operations.
func (c *compound) fingerprint() uint32 {
	rest := c.Args.Rest()
	return crc32.Update(c.Cred.UID^uint32(len(rest))<<8, crc32.IEEETable, rest[:min(len(rest), 256)])
}
