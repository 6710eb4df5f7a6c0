//go:build linux

package nfsclient

import (
	"io"

	gonfs "github.com/willscott/go-nfs"
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

// Read reads into p, and returns how much it got.
func (c *Client) Read(h Handle, p []byte, offset uint64) (n int, err error) {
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

// Write writes all of p, up to 1 MiB, and returns the write verifier. Unless
// stable is set, the data is safe only once a Commit returns the same one.
func (c *Client) Write(h Handle, p []byte, offset uint64, stable bool) (verifier uint64, err error) {
	var how, count, committed uint32
	if stable {
		how = 2
	}
	r := request(gonfs.NFSProcedureWrite, h, func(e *xdr.Encoder) {
		e.Uint64(offset)
		e.Uint32s(uint32(len(p)), how, uint32(len(p)))
	})
	r.Payload = p
	err = c.do(r, func(d *xdr.Decoder) {
		skipWcc(d)
		count, committed, verifier = d.Uint32(), d.Uint32(), d.Uint64()
	})
	if err == nil && (int(count) != len(p) || committed < how) {
		err = io.ErrShortWrite
	}
	return verifier, err
}

// Commit syncs a file and returns the write verifier.
func (c *Client) Commit(h Handle) (verifier uint64, err error) {
	err = c.call(gonfs.NFSProcedureCommit, h, func(e *xdr.Encoder) { e.Uint32s(0, 0, 0) }, func(d *xdr.Decoder) {
		skipWcc(d)
		verifier = d.Uint64()
	})
	return verifier, err
}

// Readlink returns a symlink's target.
func (c *Client) Readlink(h Handle) (target string, err error) {
	err = c.call(gonfs.NFSProcedureReadlink, h, nil, func(d *xdr.Decoder) {
		readPostOpAttr(d)
		target = d.Text(unix.PathMax)
	})
	return target, err
}
