//go:build linux

package nfs4

import (
	"cmp"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
)

func (c *compound) allocate() error   { return c.changeRange(volume.Call.Allocate) }
func (c *compound) deallocate() error { return c.changeRange(volume.Call.Deallocate) }

func (c *compound) changeRange(change func(volume.Call, inode.Ref, volume.Range) (inode.Attr, error)) error {
	id, r := wire.ReadStateID(&c.Args), volume.Range{Offset: c.Args.Uint64(), Length: c.Args.Uint64()}
	v, err := c.enterData(id, true)
	if err != nil {
		return err
	}
	c.current.attr, err = change(v, c.current.ref, r)
	return cmp.Or(typeError(&c.current.attr), err)
}

func (c *compound) seek() error {
	id, offset, what := wire.ReadStateID(&c.Args), c.Args.Uint64(), c.Args.Uint32()
	file, err := c.openReader(id)
	if err != nil {
		return err
	}
	defer file.Close()
	whences := [...]int{unix.SEEK_DATA, unix.SEEK_HOLE}
	if what >= uint32(len(whences)) {
		return wire.ErrUnionNotSupp
	}
	if offset > file.Attr.Size {
		return wire.ErrNXIO
	}
	found, err := file.Seek(int64(offset), whences[what])
	c.Reply.Bool(uint64(found) >= file.Attr.Size)
	c.Reply.Uint64(uint64(found))
	return err
}

// A transfer is what COPY and CLONE share: a range of the saved file, and its place in the current one.
type transfer struct {
	fromState, toState wire.StateID
	from               volume.Range
	to                 uint64
}

func (c *compound) readTransfer() (t transfer) {
	t.fromState, t.toState = wire.ReadStateID(&c.Args), wire.ReadStateID(&c.Args)
	t.from.Offset, t.to, t.from.Length = c.Args.Uint64(), c.Args.Uint64(), c.Args.Uint64()
	return t
}

func (c *compound) enterTransfer(t transfer) (volume.Call, error) {
	v, err := c.enterBoth(wire.ErrIsDir)
	if err != nil {
		return v, err
	}
	return v, cmp.Or(c.checkIO(&c.saved, t.fromState, false), c.checkIO(&c.current, t.toState, true))
}

// copy does one piece at once, whatever the client prefers. The client asks again for the rest.
func (c *compound) copy() error {
	t := c.readTransfer()
	c.Args.Fixed(8) // ca_consecutive and ca_synchronous
	if otherServers := c.Args.Uint32(); otherServers != 0 {
		return wire.ErrNotSupp
	}
	v, err := c.enterTransfer(t)
	if err != nil {
		return err
	}
	if c.saved.ref == c.current.ref {
		return wire.ErrInval
	}
	copied, verifier, err := v.Copy(c.saved.ref, t.from, c.current.ref, t.to)
	c.Reply.Uint32(0) // no callback will follow
	c.Reply.Uint64(copied)
	c.Reply.Uint32(wire.Unstable)
	c.Reply.Uint64(verifier)
	c.Reply.Bool(true) // cr_consecutive
	c.Reply.Bool(true) // cr_synchronous
	return err
}

func (c *compound) clone() error {
	t := c.readTransfer()
	v, err := c.enterTransfer(t)
	if err != nil {
		return err
	}
	c.current.attr, err = v.Clone(c.saved.ref, t.from, c.current.ref, t.to)
	return err
}
