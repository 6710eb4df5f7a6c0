//go:build linux

package clients

import (
	"github.com/nestfs/nestfs/nfsserver/internal/locks"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
)

// reclaim gives a state id to a lock that the manager has kept.
func (c *Client) reclaim(open *holding, l locks.Lock, durable bool) (wire.StateID, error) {
	t := c.table
	t.revoking.Lock()
	defer t.revoking.Unlock()
	if !t.locks.Covers(open.file, l) {
		return wire.StateID{}, wire.ErrReclaimBad
	}
	if err := c.restoreMode(open.file, l, durable); err != nil {
		return wire.StateID{}, wire.ErrReclaimBad
	}
	if err := c.noteReclaimed(locks.Held{File: open.file, Lock: l}); err != nil {
		return wire.StateID{}, err
	}
	return c.advanceLocks(open, l.Name)
}

// restoreMode makes a lock exclusive again. The manager has it as shared if the
// reply to its downgrade was lost, or if a power cut took the record of its upgrade.
func (c *Client) restoreMode(f locks.File, l locks.Lock, durable bool) error {
	if !l.Exclusive {
		return nil
	}
	request := c.table.locks.Begin(f, l, durable)
	defer request.End()
	return request.TryWithoutEvicting()
}

// noteReclaimed fails if the client reclaims more than anyone can hold.
func (c *Client) noteReclaimed(held locks.Held) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.reclaimed) >= maxStatesPerClient {
		return wire.ErrReclaimBad
	}
	if !c.reclaimEnded {
		c.reclaimed = append(c.reclaimed, held)
	}
	return nil
}

// EndReclaim is RECLAIM_COMPLETE. It frees what the client has not reclaimed,
// as when its last unlock never arrived.
func (c *Client) EndReclaim() error {
	t := c.table
	t.revoking.Lock()
	defer t.revoking.Unlock()
	c.mu.Lock()
	ended, dropped, reclaimed := c.reclaimEnded, c.dropped, c.reclaimed
	c.mu.Unlock()
	if ended {
		return wire.ErrCompleteAlready
	}
	if dropped {
		return wire.ErrDelay
	}
	t.locks.Retain(c.lease, reclaimed)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reclaimEnded, c.reclaimed = true, nil
	return nil
}
