//go:build linux

package nfs4

import (
	"cmp"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
)

// create makes any file but a regular one, which OPEN does.
func (c *compound) create() error {
	spec := volume.Spec{Type: wire.Format(c.Args.Uint32())}
	switch spec.Type {
	case unix.S_IFLNK:
		spec.Target = c.Args.Text(wire.MaxText)
	case unix.S_IFBLK, unix.S_IFCHR:
		spec.Major, spec.Minor = c.Args.Uint32(), c.Args.Uint32()
	}
	name := c.Args.Text(wire.MaxText)
	settings, attrs, settingsErr := c.readSettings()
	v, err := c.enterOnce()
	if err := cmp.Or(err, checkName(name), settingsErr); err != nil {
		return err
	}
	if spec.Type == 0 || spec.Type == unix.S_IFREG {
		return wire.ErrBadType
	}
	spec.Settings = settings
	entry, dir, err := v.Create(c.current.ref, name, spec)
	if err != nil {
		return err
	}
	c.moveTo(entry)
	writeChangeInfo(&c.Reply, &dir)
	attrs.Without(wire.BitmapOf(wire.AttrSize)).Write(&c.Reply)
	return nil
}

// remove tries a file and then a directory, since REMOVE does not say which it means.
func (c *compound) remove() error {
	name := c.Args.Text(wire.MaxText)
	v, err := c.enterOnce()
	if err := cmp.Or(err, checkName(name)); err != nil {
		return err
	}
	dir, err := v.Remove(c.current.ref, name, false)
	if err == unix.EISDIR {
		dir, err = v.Remove(c.current.ref, name, true)
	}
	c.current.attr = dir.After
	writeChangeInfo(&c.Reply, &dir)
	return err
}

func (c *compound) rename() error {
	fromName, toName := c.Args.Text(wire.MaxText), c.Args.Text(wire.MaxText)
	v, err := c.enterBothOnce()
	if err := cmp.Or(err, checkName(fromName), checkName(toName)); err != nil {
		return err
	}
	from, to, err := v.Rename(c.saved.ref, fromName, c.current.ref, toName)
	inDirectories := from.Before.IsDir() && to.Before.IsDir()
	if err == unix.EISDIR || err == unix.ENOTDIR && inDirectories {
		return wire.ErrExist // of another kind (RFC 8881 section 18.26.3)
	}
	c.current.attr = to.After
	writeChangeInfo(&c.Reply, &from)
	writeChangeInfo(&c.Reply, &to)
	return err
}

func (c *compound) link() error {
	name := c.Args.Text(wire.MaxText)
	v, err := c.enterBothOnce()
	if err := cmp.Or(err, checkName(name)); err != nil {
		return err
	}
	file, dir, err := v.Link(c.saved.ref, c.current.ref, name)
	if err == unix.EPERM && file.IsDir() {
		return wire.ErrIsDir
	}
	c.current.attr = dir.After
	writeChangeInfo(&c.Reply, &dir)
	return err
}

func (c *compound) readlink() error {
	v, err := c.enter(wire.ErrWrongType)
	if err != nil {
		return err
	}
	target, _, err := v.Readlink(c.current.ref)
	if err == unix.EINVAL {
		return wire.ErrWrongType
	}
	c.Reply.Text(target)
	return err
}
