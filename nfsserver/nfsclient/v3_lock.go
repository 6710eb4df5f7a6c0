package nfsclient

import (
	"fmt"
	"syscall"

	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

func (c version3) Lock(h Handle, l Lock, wait bool) error {
	return c.lockCall(wire.NLMLock, h, l, wait)
}

func (c version3) TestLock(h Handle, l Lock) error { return c.lockCall(wire.NLMTest, h, l, false) }

func (c version3) CancelLock(h Handle, l Lock) error { return c.lockCall(wire.NLMCancel, h, l, true) }

func (c version3) Unlock(h Handle, l Lock) error { return c.lockCall(wire.NLMUnlock, h, l, false) }

func (c version3) lockCall(procedure uint32, h Handle, l Lock, wait bool) error {
	var status uint32
	err := c.conn.Do(rpc.Request{
		Procedure: rpc.Procedure{Program: wire.NLMProgram, Version: wire.NLMVersion, Number: procedure},
		Cred:      c.cred,
		Args: func(e *xdr.Encoder) {
			e.Text("") // cookie
			if procedure == wire.NLMLock || procedure == wire.NLMCancel {
				e.Bool(wait)
			}
			if procedure != wire.NLMUnlock {
				e.Bool(l.Exclusive)
			}
			e.Text(l.Client)
			e.Text(string(h))
			e.Text(fmt.Sprint(l.Owner)) // not in Linux's form, as our XIDs do not outlast a connection
			e.Uint32(l.Owner)
			e.Uint64(l.Offset)
			e.Uint64(l.Length)
			if procedure == wire.NLMLock {
				e.Uint32s(0, 1) // reclaim, state
			}
		},
		Results: func(d *xdr.Decoder) {
			d.Opaque(1024)
			status = d.Uint32()
		},
	})
	if err != nil {
		return fmt.Errorf("call the server: %w", err)
	}
	switch status {
	case wire.NLMGranted:
		return nil
	case wire.NLMDenied, wire.NLMBlocked, wire.NLMGracePeriod:
		return syscall.EAGAIN
	case wire.NLMReadOnly:
		return syscall.EROFS
	case wire.NLMStaleHandle:
		return syscall.ESTALE
	}
	return syscall.ENOLCK
}
