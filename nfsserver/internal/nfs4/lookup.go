//go:build linux

package nfs4

import (
	"cmp"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/export"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
)

// checkName applies RFC 8881 section 14.5, but lets a name be any other bytes, as POSIX does.
func checkName(name string) error {
	switch {
	case name == "":
		return wire.ErrInval
	case len(name) > inode.MaxName:
		return wire.ErrNameTooLong
	case name == "." || name == "..":
		return wire.ErrBadName
	case strings.ContainsAny(name, "/\x00"):
		return wire.ErrBadChar
	}
	return nil
}

func (c *compound) lookup() error { return c.descend(c.Args.Text(wire.MaxText)) }

// descend makes a name in the current directory the current file.
func (c *compound) descend(name string) error {
	if err := cmp.Or(c.checkCurrent(), checkName(name)); err != nil {
		return err
	}
	if c.current.export == nil {
		return c.moveToPath(path.Join(string(c.current.ancestor), name))
	}
	return c.find(name)
}

func (c *compound) find(name string) error {
	entry, dir, err := c.volume().Lookup(c.current.ref, name)
	if err == unix.ENOTDIR && dir.IsSymlink() {
		return wire.ErrSymlink
	}
	if err != nil {
		return err
	}
	c.moveTo(entry)
	return nil
}

// lookupP never leaves a volume: its root has no parent.
func (c *compound) lookupP() error {
	if err := c.checkCurrent(); err != nil {
		return err
	}
	cu := &c.current
	switch {
	case cu.ancestor == "/", cu.export != nil && cu.ref == inode.Root:
		return wire.ErrNoEnt
	case cu.export == nil:
		*cu = cursor{ancestor: export.Ancestor(path.Dir(string(cu.ancestor)))}
		return nil
	}
	return c.find("..")
}

func (c *compound) secinfo() error { return c.writeFlavors(c.lookup()) }

func (c *compound) secinfoNoName() error {
	if ofParent := c.Args.Bool(); ofParent {
		return c.writeFlavors(c.lookupP())
	}
	return c.writeFlavors(c.checkCurrent())
}

// writeFlavors ends both forms of SECINFO, which use up the current file.
func (c *compound) writeFlavors(err error) error {
	c.current = cursor{}
	c.Reply.Uint32s(1, authSys)
	return err
}
