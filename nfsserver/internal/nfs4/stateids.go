//go:build linux

package nfs4

import "github.com/nestfs/nestfs/nfsserver/internal/wire"

// writeStateID writes a state id, and makes it the current one.
func (c *compound) writeStateID(id wire.StateID) {
	c.current.stateID = id
	id.Write(&c.Reply)
}

// checkIO checks the state id under which a file is read or written.
func (c *compound) checkIO(cu *cursor, id wire.StateID, writes bool) error {
	return c.turn.Client.CheckIO(cu.file(), cu.resolve(id), writes)
}

// checkHasState is checkCurrent for an operation on an open, which an ancestor cannot have.
func (c *compound) checkHasState() error {
	err := c.checkCurrent()
	if err == nil && c.current.export == nil {
		return wire.ErrBadStateID
	}
	return err
}

func (c *compound) openDowngrade() error {
	id, _ := wire.ReadStateID(&c.Args), c.Args.Uint32()
	access, deny := c.Args.Uint32()&0xff, c.Args.Uint32()
	if err := c.checkHasState(); err != nil {
		return err
	}
	if deny != 0 {
		return wire.ErrInval
	}
	id, err := c.turn.Client.Downgrade(c.current.file(), c.current.resolve(id), access)
	c.writeStateID(id)
	return err
}

func (c *compound) close() error {
	_, id := c.Args.Uint32(), wire.ReadStateID(&c.Args)
	if err := c.checkHasState(); err != nil {
		return err
	}
	var err error
	if !c.isRecalled { // or else the open went with its client
		err = c.turn.Client.Close(c.current.file(), c.current.resolve(id), c.locksAreDurable())
	}
	c.writeStateID(wire.InvalidState)
	return err
}

func (c *compound) testStateID() error {
	const maxTested = 1024
	count := c.Args.Enum(maxTested)
	c.Reply.Uint32(count)
	for range count {
		err := c.turn.Client.Test(wire.ReadStateID(&c.Args))
		c.Reply.Uint32(uint32(wire.StatusOf(err)))
	}
	return c.argsErr()
}

func (c *compound) freeStateID() error {
	id := wire.ReadStateID(&c.Args)
	if err := c.argsErr(); err != nil {
		return err
	}
	return c.turn.Client.Free(c.current.resolve(id))
}
