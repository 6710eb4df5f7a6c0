//go:build linux

package nfs4

import (
	"github.com/nestfs/nestfs/nfsserver/internal/volume"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
)

// The bits of ACCESS that RFC 8276 section 8.5 adds to those of version 3.
const (
	accessReadXattr = 0x40 << iota
	accessWriteXattr
	accessListXattrs
)

func (c *compound) access() error {
	asked := c.Args.Uint32()
	attr, err := c.stat()
	if err != nil {
		return err
	}
	perm, known := volume.MayRead|volume.MayExec, uint32(accessReadXattr-1)
	if c.current.export != nil {
		perm = c.volume().Granted(attr)
	}
	granted := wire.AccessBits(uint32(perm), attr.IsDir())
	if c.minor >= 2 {
		known |= accessReadXattr | accessWriteXattr | accessListXattrs
	}
	if perm&volume.MayRead != 0 {
		granted |= accessReadXattr | accessListXattrs
	}
	if perm&volume.MayWrite != 0 {
		granted |= accessWriteXattr
	}
	c.Reply.Uint32s(asked&known, asked&known&granted)
	return nil
}
