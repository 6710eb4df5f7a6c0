//go:build linux

package nfs4

import (
	"cmp"
	"encoding/binary"
	"errors"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/export"
	"github.com/nestfs/nestfs/nfsserver/internal/locks"
	"github.com/nestfs/nestfs/nfsserver/internal/volume"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

// A cursor is a compound's current or saved file. It is in an export, or is an
// ancestor of exports, or is not set.
type cursor struct {
	export   *export.Export
	ref      inode.Ref
	ancestor export.Ancestor
	// attr is known if the last operation on the file left it, for a GETATTR that follows.
	attr    inode.Attr
	stateID wire.StateID // the last that was given for it
}

func (cu *cursor) isSet() bool { return cu.export != nil || cu.ancestor != "" }

func (cu *cursor) file() locks.File { return locks.File{Export: cu.export.ID, Ref: cu.ref} }

// resolve replaces the state id that stands for the current one.
func (cu *cursor) resolve(id wire.StateID) wire.StateID {
	if id != wire.CurrentState {
		return id
	}
	return cmp.Or(cu.stateID, wire.InvalidState)
}

func (cu *cursor) writeHandle(e *xdr.Encoder) {
	if cu.export == nil {
		h := cu.ancestor.Handle()
		e.Opaque(h[:])
	} else {
		h := cu.export.Handle(cu.ref)
		e.Opaque(h[:])
	}
}

// checkCurrent checks the arguments, and that there is a current file.
func (c *compound) checkCurrent() error {
	if err := c.argsErr(); err != nil {
		return err
	}
	if !c.current.isSet() {
		return wire.ErrNoFileHandle
	}
	return nil
}

// enter is checkCurrent, and then enters the current file's volume. If that is
// an ancestor, which has none, it fails with the given status.
func (c *compound) enter(onAncestor wire.Status) (volume.Call, error) {
	if err := c.checkCurrent(); err != nil {
		return volume.Call{}, err
	}
	if c.current.export == nil {
		return volume.Call{}, onAncestor
	}
	c.current.attr = inode.Attr{}
	return c.volume(), nil
}

// enterBoth is enter for an operation that also needs the saved file, in the same export.
func (c *compound) enterBoth(onAncestor wire.Status) (volume.Call, error) {
	v, err := c.enter(onAncestor)
	if err != nil {
		return v, err
	}
	if !c.saved.isSet() {
		return v, wire.ErrNoFileHandle
	}
	if c.saved.export != c.current.export {
		return v, wire.ErrXDev
	}
	return v, nil
}

func (c *compound) volume() volume.Call { return c.current.export.As(volume.Cred(c.Cred), c.Call) }

// stat returns the current file's attributes.
func (c *compound) stat() (*inode.Attr, error) {
	cu := &c.current
	err := c.checkCurrent()
	switch {
	case err != nil || cu.attr.Known():
	case cu.export == nil:
		cu.attr = c.ancestorAttr(cu.ancestor)
	default:
		cu.attr, err = c.volume().Stat(cu.ref)
		if err == unix.ESTALE && c.inSession() {
			c.turn.Client.NoteStale(cu.file())
		}
	}
	return &cu.attr, err
}

// ancestorAttr describes a directory that anyone may search, and that lists nothing.
func (c *compound) ancestorAttr(a export.Ancestor) inode.Attr {
	h, changed := a.Handle(), c.program.Exports.Changed()
	var when inode.Time
	if !changed.IsZero() {
		when = inode.Time{Sec: changed.Unix(), Nsec: uint32(changed.Nanosecond())}
	}
	return inode.Attr{
		Mode: unix.S_IFDIR | 0o555, Nlink: 2, Ino: binary.BigEndian.Uint64(h[1:]) >> 1,
		Atime: when, Mtime: when, Ctime: when, Version: uint64(when.Sec)*1e9 + uint64(when.Nsec),
	}
}

// moveTo makes a file in the current export the current one.
func (c *compound) moveTo(e inode.Entry) {
	c.current = cursor{export: c.current.export, ref: e.Ref, attr: e.Attr}
}

// moveToPath makes the export or the ancestor at a path the current file.
func (c *compound) moveToPath(p string) error {
	e, ancestor := c.program.Exports.EnterExactly(p, c.Remote)
	if e != nil {
		c.entered = append(c.entered, e)
	} else if ancestor == "" {
		return wire.ErrNoEnt
	}
	c.current = cursor{export: e, ancestor: ancestor}
	return nil
}

func (c *compound) putRootFH() error { return c.moveToPath("/") }

func (c *compound) putFH() error {
	handle := c.Args.Opaque(wire.MaxHandle4)
	if err := c.argsErr(); err != nil {
		return err
	}
	if ancestor := c.program.Exports.FindAncestor(handle); ancestor != "" {
		c.current = cursor{ancestor: ancestor}
		return nil
	}
	e, ref, err := c.program.Exports.Enter(handle, c.Remote)
	if errors.Is(err, export.ErrBadHandle) {
		return wire.ErrBadHandle
	}
	if err != nil {
		return err
	}
	c.current = cursor{export: e, ref: ref}
	c.entered = append(c.entered, e)
	return nil
}

func (c *compound) getFH() error {
	if err := c.checkCurrent(); err != nil {
		return err
	}
	c.current.writeHandle(&c.Reply)
	return nil
}

func (c *compound) saveFH() error {
	c.saved = c.current
	c.saved.attr = inode.Attr{} // the operations in between may change the file
	return c.checkCurrent()
}

func (c *compound) restoreFH() error {
	c.current = c.saved
	return c.checkCurrent()
}
