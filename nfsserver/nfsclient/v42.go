package nfsclient

import (
	"syscall"

	"github.com/nestfs/nestfs/nfsserver/internal/compound"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
)

// callVersion42 makes a call that begins at a file. In an earlier version it is EOPNOTSUPP.
func (c *Client) callVersion42(h Handle, only compound.Step) error {
	if c.session == nil || c.session.minor < 2 {
		return syscall.EOPNOTSUPP
	}
	return version4{c.link}.on(h, only)
}

// NextData returns the first range of data at or after an offset. Past the last, it is ENXIO.
// It needs version 4.2, as do the methods for extended attributes, and is EOPNOTSUPP without it.
func (c *Client) NextData(h Handle, offset uint64) (start, end uint64, err error) {
	if err := c.callVersion42(h, compound.Seek(wire.AnonymousState, offset, false, &start, new(bool))); err != nil {
		return 0, 0, err
	}
	err = c.callVersion42(h, compound.Seek(wire.AnonymousState, start, true, &end, new(bool)))
	if err == nil && end <= start {
		err = syscall.ENXIO // some servers give the end of the file as its last data
	}
	return start, end, err
}

// Xattrs returns a file's extended attributes. Their names lack the prefix "user.".
func (c *Client) Xattrs(h Handle) (map[string][]byte, error) {
	var names []string
	var areAll bool
	if err := c.callVersion42(h, compound.ListXattrs(&names, &areAll)); err != nil {
		return nil, err
	}
	if !areAll {
		return nil, syscall.E2BIG
	}
	values := map[string][]byte{}
	for _, name := range names {
		var value []byte
		switch err := c.callVersion42(h, compound.GetXattr(name, &value)); err {
		case nil:
			values[name] = value
		case syscall.ENODATA: // it has just been removed
		default:
			return nil, err
		}
	}
	return values, nil
}

// SetXattr makes or replaces an extended attribute.
func (c *Client) SetXattr(h Handle, name string, value []byte) error {
	return c.callVersion42(h, compound.SetXattr(name, value, 0))
}

// RemoveXattr removes an extended attribute.
func (c *Client) RemoveXattr(h Handle, name string) error {
	return c.callVersion42(h, compound.RemoveXattr(name))
}
