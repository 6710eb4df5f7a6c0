package nfsclient

import (
	gonfs "github.com/willscott/go-nfs"

	"github.com/nestfs/nestfs/nfsserver/internal/compound"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

func (c version3) read(h Handle, p []byte, offset uint64) (n int, err error) {
	err = c.call(gonfs.NFSProcedureRead, h, func(e *xdr.Encoder) {
		e.Uint64(offset)
		e.Uint32(uint32(len(p)))
	}, func(d *xdr.Decoder) {
		readPostOpAttr(d)
		d.Fixed(8) // count and eof
		n = copy(p, d.Opaque(len(p)))
	})
	return n, err
}

func (c version3) write(
	h Handle, p []byte, offset uint64, how uint32,
) (count, committed uint32, verifier uint64, err error) {
	r := request(gonfs.NFSProcedureWrite, h, func(e *xdr.Encoder) {
		e.Uint64(offset)
		e.Uint32s(uint32(len(p)), how, uint32(len(p)))
	})
	r.Payload = p
	err = c.do(r, func(d *xdr.Decoder) {
		skipWcc(d)
		count, committed, verifier = d.Uint32(), d.Uint32(), d.Uint64()
	})
	return count, committed, verifier, err
}

func (c version3) Commit(h Handle) (verifier uint64, err error) {
	err = c.call(gonfs.NFSProcedureCommit, h, func(e *xdr.Encoder) { e.Uint32s(0, 0, 0) }, func(d *xdr.Decoder) {
		skipWcc(d)
		verifier = d.Uint64()
	})
	return verifier, err
}

func (c version3) Readlink(h Handle) (target string, err error) {
	err = c.call(gonfs.NFSProcedureReadlink, h, nil, func(d *xdr.Decoder) {
		readPostOpAttr(d)
		target = d.Text(compound.MaxPath)
	})
	return target, err
}
