//go:build linux

package rpc

import "github.com/nestfs/nestfs/nfsserver/internal/xdr"

// decodeCred reads the credential and the verifier into c.Cred.
func (c *Call) decodeCred() bool {
	flavor, body := c.Args.Uint32(), xdr.NewDecoder(c.Args.Opaque(maxAuthBody))
	c.Args.Uint32()
	c.Args.Opaque(maxAuthBody)
	c.Cred = Cred{UID: Nobody, GID: Nobody}
	if flavor == authSys {
		body.Uint32() // stamp
		c.machine = body.Opaque(maxMachineName)
		c.Cred = Cred{UID: body.Uint32(), GID: body.Uint32(), Groups: c.groups[:body.Enum(maxGroups)]}
		for i := range c.Cred.Groups {
			c.Cred.Groups[i] = body.Uint32()
		}
	}
	return c.Args.Err() == nil && body.Err() == nil && (flavor == authSys || flavor == authNone)
}

// accept starts the reply afresh, as an accepted one.
func (c *Call) accept(status uint32) {
	c.Reply.Buf = c.Reply.Buf[:0]
	c.Reply.Uint32s(0, c.XID, msgReply, msgAccepted, authNone, 0, status)
}

// deny starts the reply afresh, as a rejected one.
func (c *Call) deny(reason ...uint32) {
	c.Reply.Buf = c.Reply.Buf[:0]
	c.Reply.Uint32s(0, c.XID, msgReply, msgDenied)
	c.Reply.Uint32s(reason...)
}
