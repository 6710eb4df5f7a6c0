//go:build linux

package clients

import (
	"testing"

	"github.com/nestfs/nestfs/nfsserver/internal/export"
	"github.com/nestfs/nestfs/nfsserver/internal/locks"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/test/must"
)

func TestAStateIDCountsForItsFileAndItsAccess(t *testing.T) {
	f := newFixture(t)
	c := f.connect("a")
	first := c.open(file, wire.ShareRead)
	f.is("a read", c.CheckIO(file, first, false), nil)
	f.is("a write", c.CheckIO(file, first, true), wire.ErrOpenMode)
	f.is("another file", c.CheckIO(fileNumber(2), first, false), wire.ErrBadStateID)
	f.is("another client", f.connect("b").CheckIO(file, first, false), wire.ErrBadStateID)
	f.is("no open at all", c.CheckIO(file, wire.AnonymousState, true), nil)

	second, latest := c.open(file, wire.ShareWrite), wire.StateID{Key: first.Key}
	f.is("a write after an upgrade", c.CheckIO(file, latest, true), nil)
	f.is("the earlier number", c.Test(first), wire.ErrOldStateID)
	f.is("a number yet to come", c.Test(wire.StateID{Seq: second.Seq + 1, Key: first.Key}), wire.ErrBadStateID)
	must.OK(t, must.ErrOf(c.Downgrade(file, second, wire.ShareRead)))
	f.is("a write after a downgrade", c.CheckIO(file, latest, true), wire.ErrOpenMode)
	f.is("a downgrade that adds", must.ErrOf(c.Downgrade(file, latest, readWrite)), wire.ErrInval)
	must.OK(t, c.Close(file, latest, false))
	f.is("after the close", c.Test(latest), wire.ErrBadStateID)
}

func TestLocksEndWithTheirOpen(t *testing.T) {
	f := newFixture(t)
	c := f.connect("a")
	id, err := c.lock(file, LockRequest{})
	must.OK(t, err)
	f.is("freeing a state id that has locks", c.Free(id), wire.ErrLocksHeld)
	f.is("closing by that id", c.Close(file, id, false), wire.ErrBadStateID)
	must.OK(t, c.Close(file, c.open(file, readWrite), false))
	f.holds("after the close", Counts{Clients: 1, Sessions: 1}, 0)
}

func TestAnExportTakesOnlyItsOwnStateIDsWithIt(t *testing.T) {
	f := newFixture(t)
	c := f.connect("a")
	ended, other := c.open(file, readWrite), c.open(locks.File{Export: export.ID{2}}, readWrite)
	f.ForgetExport(file.Export)
	f.is("its own", c.Test(ended), wire.ErrBadStateID)
	f.is("another's", c.Test(other), nil)
}
