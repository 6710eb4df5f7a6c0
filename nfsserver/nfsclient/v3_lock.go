package nfsclient

import (
	"fmt"
	"syscall"

	"github.com/nestfs/nestfs/nfsserver/internal/nlm"
	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

func (c version3) Lock(h Handle, l Lock, wait bool) error {
	return c.lockCall(nlm.ProcLock, h, l, wait)
}

func (c version3) TestLock(h Handle, l Lock) error { return c.lockCall(nlm.ProcTest, h, l, false) }

func (c version3) CancelLock(h Handle, l Lock) error { return c.lockCall(nlm.ProcCancel, h, l, true) }

func (c version3) Unlock(h Handle, l Lock) error { return c.lockCall(nlm.ProcUnlock, h, l, false) }

func (c version3) lockCall(procedure uint32, h Handle, l Lock, wait bool) error {
	var status uint32
	err := c.conn.Do(rpc.Request{
		Procedure: rpc.Procedure{Program: nlm.Number, Version: nlm.Version, Number: procedure},
		Cred:      c.cred,
		Args: func(e *xdr.Encoder) {
			e.Text("") // cookie
			if procedure == nlm.ProcLock || procedure == nlm.ProcCancel {
				e.Bool(wait)
			}
			if procedure != nlm.ProcUnlock {
				e.Bool(l.Exclusive)
			}
			e.Text(l.Client)
			e.Text(string(h))
			e.Text(fmt.Sprint(l.Owner)) // not in Linux's form, as our XIDs do not outlast a connection
			e.Uint32(l.Owner)
			e.Uint64(l.Offset)
			e.Uint64(l.Length)
			if procedure == nlm.ProcLock {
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
	case nlm.Granted:
		return nil
	case nlm.Denied, nlm.Blocked, nlm.DeniedGracePeriod:
		return syscall.EAGAIN
	case nlm.ReadOnly:
		return syscall.EROFS
	case nlm.StaleHandle:
		return syscall.ESTALE
	}
	return syscall.ENOLCK
}
