//go:build linux

package volume

import "context"

// awaitCountBriefly gives the first walk a moment to end, so that an estimate is
// relied on only where counting is slow.
func (c Call) awaitCountBriefly() {
	if t := c.volume.tree; !t.Ledger.IsCounted() && t.Usage().Limit > 0 {
		if walk := t.Counting(); walk != nil {
			c.patience.Briefly(walk)
		}
	}
}

// awaitCount waits until the ledger is exact.
func (c Call) awaitCount() error {
	if walk := c.volume.tree.Counting(); walk != nil {
		return c.patience.For(walk, nil)
	}
	return nil
}

// recount has the volume counted again, unless it was lately. It reports
// whether that was quick enough to wait for.
func (c Call) recount() bool {
	w := c.volume.tree.Walker.Recount()
	if w == nil {
		return false
	}
	w.Hurry()
	return c.patience.Briefly(&w.Task)
}

// Count waits until a walk has counted the volume, so that Usage is exact.
func (v *Volume) Count(ctx context.Context) error {
	v.firstUse.Do(v.tree.CountAfresh)
	walk := v.tree.Counting()
	if walk == nil {
		return nil
	}
	select {
	case <-walk.Done:
		return walk.Err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Refresh has the volume counted again in the background, unless it was lately.
func (v *Volume) Refresh() { v.tree.Walker.Refresh() }
