//go:build linux

package clients

import (
	"slices"

	"github.com/nestfs/nestfs/nfsserver/internal/locks"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
)

// MayOpen checks what can be checked before a file is made.
func (c *Client) MayOpen(reclaim bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !reclaim && !c.reclaimEnded {
		return wire.ErrGrace
	}
	return c.checkRoom()
}

// Open records that an owner has a file open, or adds to the access that it has.
func (c *Client) Open(f locks.File, owner []byte, access uint32) (wire.StateID, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	h, err := c.hold(f, ownerName(owner), nil)
	if err != nil {
		return wire.StateID{}, err
	}
	h.access |= access
	return h.advance(), nil
}

// Downgrade is OPEN_DOWNGRADE.
func (c *Client) Downgrade(f locks.File, id wire.StateID, access uint32) (wire.StateID, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	h, err := c.findOpen(f, id)
	if err != nil {
		return id, err
	}
	if access == 0 || access&^h.access != 0 {
		return id, wire.ErrInval
	}
	h.access = access
	return h.advance(), nil
}

// Close ends an open, and frees the locks that were taken under it.
func (c *Client) Close(f locks.File, id wire.StateID, durable bool) error {
	if c.hasLockOwners(f) {
		c.locking.Lock()
		defer c.locking.Unlock()
	}
	owners, err := c.close(f, id)
	for _, owner := range owners {
		all := c.wholeFile(owner)
		if c.table.locks.HoldsPart(f, all) {
			_ = c.table.locks.Unlock(f, all, durable) // only a split can fail
		}
	}
	return err
}

func (c *Client) hasLockOwners(f locks.File) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(c.byFile[f], func(h *holding) bool { return h.open != nil })
}

func (c *Client) close(f locks.File, id wire.StateID) (lockOwners []string, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	open, err := c.findOpen(f, id)
	if err != nil {
		return nil, err
	}
	for _, h := range slices.Clone(c.byFile[f]) {
		if h.open == open {
			lockOwners = append(lockOwners, h.owner)
			c.remove(h)
		}
	}
	c.remove(open)
	return lockOwners, nil
}

// CheckIO checks the state id of a read or a write. Clients read through an
// open for writing, to fill a page.
func (c *Client) CheckIO(f locks.File, id wire.StateID, writes bool) error {
	if id == wire.AnonymousState || id == wire.BypassState {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	h, err := c.findOn(f, id)
	if err != nil {
		return err
	}
	if h.open != nil {
		h = h.open
	}
	if writes && h.access&wire.ShareWrite == 0 {
		return wire.ErrOpenMode
	}
	return nil
}

func (c *Client) hasOpens() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, h := range c.byKey {
		if !h.gone {
			return true
		}
	}
	return false
}
