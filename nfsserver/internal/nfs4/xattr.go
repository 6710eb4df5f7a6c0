//go:build linux

package nfs4

import (
	"cmp"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/internal/volume"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

// enterXattrs is enter for an operation on extended attributes.
func (c *compound) enterXattrs() (volume.Call, error) { return c.enter(wire.ErrNotSupp) }

func checkXattrName(name string) error {
	if name == "" || strings.IndexByte(name, 0) >= 0 {
		return wire.ErrInval
	}
	return nil
}

func (c *compound) getxattr() error {
	name := c.Args.Text(wire.MaxText)
	v, err := c.enterXattrs()
	if err := cmp.Or(err, checkXattrName(name)); err != nil {
		return err
	}
	value, err := v.Xattr(c.current.ref, name)
	if err == nil {
		err = c.grow(4 + len(value) + xdr.Padding(len(value)))
	}
	if err == nil {
		c.Reply.Opaque(value)
	}
	return err
}

func (c *compound) setxattr() error {
	flagsByOption := [...]int{0, unix.XATTR_CREATE, unix.XATTR_REPLACE} // setxattr_option4
	flags := flagsByOption[c.Args.Enum(uint32(len(flagsByOption)-1))]
	name, value := c.Args.Text(wire.MaxText), c.Args.Opaque(rpc.MaxPayload)
	v, err := c.enterToChangeXattr(name)
	if err != nil {
		return err
	}
	return c.writeXattrChange(v.SetXattr(c.current.ref, name, value, flags))
}

func (c *compound) removexattr() error {
	name := c.Args.Text(wire.MaxText)
	v, err := c.enterToChangeXattr(name)
	if err != nil {
		return err
	}
	return c.writeXattrChange(v.RemoveXattr(c.current.ref, name))
}

func (c *compound) enterToChangeXattr(name string) (volume.Call, error) {
	_, err := c.enterXattrs()
	if err := cmp.Or(err, checkXattrName(name)); err != nil {
		return volume.Call{}, err
	}
	return c.once()
}

func (c *compound) writeXattrChange(change inode.Change, err error) error {
	c.current.attr = change.After
	writeChangeInfo(&c.Reply, &change)
	return err
}

// listxattrs has as its cookie the number of names that came before.
func (c *compound) listxattrs() error {
	cookie, count := c.Args.Uint64(), c.Args.Uint32()
	v, err := c.enterXattrs()
	if err != nil {
		return err
	}
	names, err := v.XattrNames(c.current.ref)
	if err != nil {
		return err
	}
	if cookie > uint64(len(names)) {
		return wire.ErrBadCookie
	}
	names = names[cookie:]
	size, fitting := 16, 0 // the cookie, the number of names and the eof flag
	for _, name := range names {
		next := size + 4 + len(name) + xdr.Padding(len(name))
		if next > min(int(count), c.room()) {
			break
		}
		size, fitting = next, fitting+1
	}
	if size > int(count) || fitting == 0 && len(names) > 0 {
		return wire.ErrTooSmall
	}
	if err := c.grow(size); err != nil {
		return err
	}
	c.Reply.Uint64(cookie + uint64(fitting))
	c.Reply.Uint32(uint32(fitting))
	for _, name := range names[:fitting] {
		c.Reply.Text(name)
	}
	c.Reply.Bool(fitting == len(names))
	return nil
}
