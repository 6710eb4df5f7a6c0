//go:build linux

package nfs4

import (
	"github.com/nestfs/nestfs/nfsserver/internal/nfs4/clients"
	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
)

// The flags of EXCHANGE_ID.
const (
	exchangeFenceOps   = 0x0000_0004 // since version 4.2 (RFC 7862 section 14.1)
	exchangeUseNonPNFS = 0x0001_0000
	exchangeUpdate     = 0x4000_0000
	exchangeConfirmed  = 0x8000_0000
	exchangeMayBeAsked = 0x4007_0103
)

// The flavors of credentials.
const authNone, authSys, authGSS = 0, 1, 6

// principal returns who the call is from. Linux manages its client id as root,
// whichever user's mount or recovery calls for that.
func (c *compound) principal() clients.Principal { return clients.Principal(c.Cred.UID) }

func (c *compound) exchangeID() error {
	const protectNone, protectMachine, protectSSV = 0, 1, 2
	verifier, owner := c.Args.Uint64(), c.Args.Opaque(wire.MaxOpaque)
	flags, protection := c.Args.Uint32(), c.Args.Enum(protectSSV)
	switch protection {
	case protectMachine:
		return wire.ErrInval // it needs Kerberos
	case protectSSV:
		return wire.ErrEncrAlgUnsupp
	}
	if hasImplementation := c.Args.Bool(); hasImplementation {
		c.Args.Opaque(wire.MaxOpaque)
		c.Args.Opaque(wire.MaxOpaque)
		c.Args.Fixed(12)
	}
	if err := c.argsErr(); err != nil {
		return err
	}
	undefined := flags &^ exchangeMayBeAsked
	if c.minor >= 2 {
		undefined &^= exchangeFenceOps
	}
	if undefined != 0 {
		return wire.ErrInval
	}
	id, err := c.program.Clients.ExchangeID(clients.Introduction{
		Owner: owner, Verifier: verifier, Principal: c.principal(), Update: flags&exchangeUpdate != 0,
	})
	if err != nil {
		return err
	}
	flags = exchangeUseNonPNFS
	if id.Confirmed {
		flags |= exchangeConfirmed
	}
	c.Reply.Uint64(id.ClientID)
	c.Reply.Uint32s(id.Sequence, flags, protectNone)
	c.Reply.Uint64(0)                  // so_minor_id
	c.Reply.Opaque(c.program.Identity) // so_major_id
	c.Reply.Opaque(c.program.Identity) // eir_server_scope
	c.Reply.Uint32(0)                  // eir_server_impl_id
	return nil
}

func (c *compound) createSession() error {
	const callBack, knownFlags = 2, 7
	r := clients.SessionRequest{
		ClientID: c.Args.Uint64(), Sequence: c.Args.Uint32(), Principal: c.principal(), From: c.Remote,
	}
	flags := c.Args.Uint32()
	r.Fore, r.Back, r.Callback = wire.ReadChannel(&c.Args), wire.ReadChannel(&c.Args), c.readCallback()
	if err := c.argsErr(); err != nil {
		return err
	}
	if flags&^knownFlags != 0 {
		return wire.ErrInval
	}
	if flags&callBack != 0 {
		r.Peer = c.Peer()
	}
	c.Detach() // freeing an earlier run's locks syncs the journal
	grant, err := c.program.Clients.CreateSession(r)
	if err != nil {
		return err
	}
	flags = 0
	if grant.CallsBack {
		flags = callBack
	}
	c.Reply.Fixed(grant.Session[:])
	c.Reply.Uint32s(grant.Sequence, flags)
	grant.Fore.Write(&c.Reply)
	grant.Back.Write(&c.Reply)
	return nil
}

// readCallback reads a program's number and a list of callback_sec_parms4.
func (c *compound) readCallback() clients.Callback {
	const maxFlavors, maxMachineName, maxGroups = 8, 255, 16
	callback := clients.Callback{Program: c.Args.Uint32(), Minor: c.minor}
	for range c.Args.Enum(maxFlavors) {
		switch c.Args.Uint32() {
		case authNone:
		case authSys:
			c.Args.Uint32() // stamp
			c.Args.Opaque(maxMachineName)
			callback.Cred = rpc.Cred{UID: c.Args.Uint32(), GID: c.Args.Uint32()}
			c.Args.Fixed(4 * int(c.Args.Enum(maxGroups)))
		case authGSS:
			c.Args.Uint32() // the service, and then two handles
			c.Args.Opaque(wire.MaxOpaque)
			c.Args.Opaque(wire.MaxOpaque)
		default:
			c.Args.Fail()
		}
	}
	return callback
}

func (c *compound) backchannelCtl() error {
	callback := c.readCallback()
	if err := c.argsErr(); err != nil {
		return err
	}
	c.turn.SetCallback(callback)
	return nil
}

func (c *compound) bindConnToSession() error {
	const fore, back, both, backOrBoth = 1, 2, 3, 7
	id, direction := wire.ReadSessionID(&c.Args), c.Args.Uint32()
	c.Args.Bool() // RDMA
	peer := c.Peer()
	switch direction {
	case fore:
		peer = rpc.Peer{}
	case back, both:
	case backOrBoth:
		direction = both
	default:
		c.Args.Fail()
	}
	if err := c.argsErr(); err != nil {
		return err
	}
	c.Reply.Fixed(id[:])
	c.Reply.Uint32s(direction, 0)
	return c.program.Clients.Bind(id, peer)
}

func (c *compound) destroySession() error {
	id := wire.ReadSessionID(&c.Args)
	if err := c.argsErr(); err != nil {
		return err
	}
	if c.inSession() && c.turn.Session() == id && !c.isLast() {
		return wire.ErrNotOnlyOp
	}
	return c.program.Clients.DestroySession(id)
}

func (c *compound) destroyClientID() error {
	id := c.Args.Uint64()
	if err := c.argsErr(); err != nil {
		return err
	}
	return c.program.Clients.DestroyClientID(id)
}

func (c *compound) reclaimComplete() error {
	oneFileSystem := c.Args.Bool()
	if err := c.argsErr(); err != nil {
		return err
	}
	if oneFileSystem {
		return c.checkCurrent() // it is for migration, and may be ignored
	}
	return c.turn.Client.EndReclaim()
}
