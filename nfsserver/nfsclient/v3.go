package nfsclient

import (
	"fmt"

	gonfs "github.com/willscott/go-nfs"

	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

// version3 makes a Client's calls in NFSv3, MOUNT and NLM.
type version3 struct{ link }

func (c version3) Mount(path string) (root Handle, err error) {
	err = c.do(rpc.Request{
		Procedure: rpc.Procedure{Program: wire.MountProgram, Version: 3, Number: uint32(gonfs.MountProcMount)},
		Args:      func(e *xdr.Encoder) { e.Text(path) },
	}, func(d *xdr.Decoder) { root = readHandle(d) })
	return root, err
}

// call makes an NFS call. Results reads what follows the status of a success.
func (c version3) call(
	procedure gonfs.NFSProcedure, h Handle, args func(*xdr.Encoder), results func(*xdr.Decoder),
) error {
	return c.do(request(procedure, h, args), results)
}

func request(procedure gonfs.NFSProcedure, h Handle, args func(*xdr.Encoder)) rpc.Request {
	return rpc.Request{
		Procedure: rpc.Procedure{Program: wire.NFSProgram, Version: 3, Number: uint32(procedure)},
		Args: func(e *xdr.Encoder) {
			e.Text(string(h))
			if args != nil {
				args(e)
			}
		},
	}
}

func (c version3) do(r rpc.Request, results func(*xdr.Decoder)) error {
	var status uint32
	r.Cred = c.cred
	r.Results = func(d *xdr.Decoder) {
		status = d.Uint32()
		if status == 0 && results != nil {
			results(d)
		}
	}
	if err := c.conn.Do(r); err != nil {
		return fmt.Errorf("call the server: %w", err)
	}
	if status != 0 {
		return wire.Status(status).Errno()
	}
	return nil
}
