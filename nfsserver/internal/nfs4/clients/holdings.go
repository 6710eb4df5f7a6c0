//go:build linux

package clients

import (
	"crypto/rand"
	"crypto/sha256"
	"slices"

	"github.com/nestfs/nestfs/nfsserver/internal/export"
	"github.com/nestfs/nestfs/nfsserver/internal/locks"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
)

// A holding is what a state id names: an open, or one owner's locks on a file.
type holding struct {
	id    wire.StateID
	file  locks.File
	owner string
	// open is the one under which locks were first taken, or nil for an open.
	open   *holding
	access uint32 // of an open
	// gone says that its file was found stale, so that the client may never close it.
	gone bool
}

// holdings are one client's. Client.mu guards them.
type holdings struct {
	byKey  map[wire.StateKey]*holding
	byFile map[locks.File][]*holding
	// dropped tells a call that is still running that its client has been forgotten.
	dropped bool

	reclaimEnded bool
	reclaimed    []locks.Held
}

// ownerName shortens what a client calls an owner to what the journal keeps.
func ownerName(owner []byte) string {
	if len(owner) > locks.MaxOwnerName {
		sum := sha256.Sum256(owner)
		return string(sum[:])
	}
	return string(owner)
}

// find returns the holding that a state id names (RFC 8881 section 8.2.4).
func (hs *holdings) find(id wire.StateID) (*holding, error) {
	h := hs.byKey[id.Key]
	switch {
	case h == nil:
		return nil, wire.ErrBadStateID
	case id.Seq == 0 || id.Seq == h.id.Seq:
		return h, nil
	case int32(h.id.Seq-id.Seq) > 0:
		return nil, wire.ErrOldStateID
	}
	return nil, wire.ErrBadStateID
}

// findOn is find for a state id that must be a certain file's.
func (hs *holdings) findOn(f locks.File, id wire.StateID) (*holding, error) {
	if h := hs.byKey[id.Key]; h != nil && h.file != f {
		return nil, wire.ErrBadStateID
	}
	return hs.find(id)
}

func (hs *holdings) findOpen(f locks.File, id wire.StateID) (*holding, error) {
	h, err := hs.findOn(f, id)
	if err == nil && h.open != nil {
		return nil, wire.ErrBadStateID
	}
	return h, err
}

// advance gives a holding its next state id. Number 0 stands for "the latest".
func (h *holding) advance() wire.StateID {
	h.id.Seq = max(h.id.Seq+1, 1)
	return h.id
}

// hold returns an owner's open of a file or, given an open, its locks there. It adds them if need be.
func (c *Client) hold(f locks.File, owner string, open *holding) (*holding, error) {
	for _, h := range c.byFile[f] {
		if h.owner == owner && (h.open == nil) == (open == nil) {
			h.gone = false
			return h, nil
		}
	}
	if err := c.checkRoom(); err != nil {
		return nil, err
	}
	if c.byKey == nil {
		c.byKey, c.byFile = map[wire.StateKey]*holding{}, map[locks.File][]*holding{}
	}
	h := &holding{file: f, owner: owner, open: open}
	rand.Read(h.id.Key[:])
	c.byKey[h.id.Key] = h
	c.byFile[f] = append(c.byFile[f], h)
	c.table.states.Add(1)
	return h, nil
}

func (c *Client) checkRoom() error {
	if c.dropped {
		return wire.ErrDelay // its next try finds the session gone
	}
	isFull := func() bool { return len(c.byKey) >= maxStatesPerClient || c.table.states.Load() >= maxStates }
	if !isFull() {
		return nil
	}
	for _, hs := range c.byFile {
		isNeeded := func(h *holding) bool { return !h.gone || h.open != nil && c.holdsLocks(h) }
		if !slices.ContainsFunc(hs, isNeeded) {
			for _, h := range slices.Clone(hs) {
				c.remove(h)
			}
		}
	}
	if isFull() {
		c.table.logRefusal(c, "open files")
		return wire.ErrNoSpc
	}
	return nil
}

func (c *Client) remove(h *holding) {
	delete(c.byKey, h.id.Key)
	c.byFile[h.file] = slices.DeleteFunc(c.byFile[h.file], func(other *holding) bool { return other == h })
	if len(c.byFile[h.file]) == 0 {
		delete(c.byFile, h.file)
	}
	c.table.states.Add(-1)
}

func (c *Client) dropHoldings() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.table.states.Add(-int64(len(c.byKey)))
	c.holdings = holdings{dropped: true, reclaimEnded: c.reclaimEnded}
}

// NoteStale says that a file seems to exist no more. Linux gives up closing such
// a file, so its state ids are the first to go when room is needed.
func (c *Client) NoteStale(f locks.File) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, h := range c.byFile[f] {
		h.gone = true
	}
}

// ForgetExport ends the state ids in an export whose locks are being freed. The
// export may come back, and its clients must then not write under those locks.
func (t *Table) ForgetExport(id export.ID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, c := range t.confirmed {
		c.mu.Lock()
		for _, h := range c.byKey {
			if h.file.Export == id {
				c.remove(h)
			}
		}
		c.mu.Unlock()
	}
}

func (c *Client) holdsLocks(h *holding) bool {
	return c.table.locks.HoldsPart(h.file, c.wholeFile(h.owner))
}

// Test is TEST_STATEID, for one.
func (c *Client) Test(id wire.StateID) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, err := c.find(id)
	return err
}

// Free is FREE_STATEID.
func (c *Client) Free(id wire.StateID) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	h, err := c.find(id)
	if err != nil {
		return err
	}
	if h.open == nil || c.holdsLocks(h) {
		return wire.ErrLocksHeld
	}
	c.remove(h)
	return nil
}
