package nfsclient

import (
	"bytes"
	"syscall"

	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

// callVersion42 makes a call that begins at a file. In an earlier version it is EOPNOTSUPP.
func (c *Client) callVersion42(h Handle, only step) error {
	if c.session == nil || c.session.minor < 2 {
		return syscall.EOPNOTSUPP
	}
	return version4{c.link}.on(h, only)
}

// NextData returns the first range of data at or after an offset. Past the last, it is ENXIO.
// It needs version 4.2, as do the methods for extended attributes, and is EOPNOTSUPP without it.
func (c *Client) NextData(h Handle, offset uint64) (start, end uint64, err error) {
	const data, hole = 0, 1
	seek := func(from uint64, what uint32) (to uint64, err error) {
		err = c.callVersion42(h, step{wire.OpSeek, func(e *xdr.Encoder) {
			wire.AnonymousState.Write(e)
			e.Uint64(from)
			e.Uint32(what)
		}, func(d *xdr.Decoder) { _, to = d.Bool(), d.Uint64() }})
		return to, err
	}
	start, err = seek(offset, data)
	if err != nil {
		return 0, 0, err
	}
	end, err = seek(start, hole)
	if err == nil && end <= start {
		err = syscall.ENXIO // some servers give the end of the file as its last data
	}
	return start, end, err
}

// Xattrs returns a file's extended attributes. Their names lack the prefix "user.".
func (c *Client) Xattrs(h Handle) (map[string][]byte, error) {
	const maxXattr, maxPages = 64 << 10, 1024
	var names []string
	for cookie, eof, pages := uint64(0), false, 0; !eof; pages++ {
		if pages == maxPages || len(names) > maxXattr {
			return nil, syscall.E2BIG
		}
		err := c.callVersion42(h, step{wire.OpListxattrs, func(e *xdr.Encoder) {
			e.Uint64(cookie)
			e.Uint32(maxXattr)
		}, func(d *xdr.Decoder) {
			cookie = d.Uint64()
			count := d.Enum(maxXattr)
			for range count {
				names = append(names, d.Text(maxPath))
			}
			eof = d.Bool()
		}})
		if err != nil {
			return nil, err
		}
	}
	values := map[string][]byte{}
	for _, name := range names {
		get := named(wire.OpGetxattr, name)
		get.results = func(d *xdr.Decoder) { values[name] = bytes.Clone(d.Opaque(maxXattr)) }
		if err := c.callVersion42(h, get); err != nil && err != syscall.ENODATA { // it may have just been removed
			return nil, err
		}
	}
	return values, nil
}

// SetXattr makes or replaces an extended attribute.
func (c *Client) SetXattr(h Handle, name string, value []byte) error {
	return c.callVersion42(h, step{op: wire.OpSetxattr, args: func(e *xdr.Encoder) {
		e.Uint32(0) // SETXATTR4_EITHER
		e.Text(name)
		e.Opaque(value)
	}})
}

// RemoveXattr removes an extended attribute.
func (c *Client) RemoveXattr(h Handle, name string) error {
	return c.callVersion42(h, named(wire.OpRemovexattr, name))
}
