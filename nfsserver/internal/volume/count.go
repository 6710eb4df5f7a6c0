//go:build linux

package volume

import "context"

// Count waits until a walk has counted the volume, so that Usage is exact.
func (v *Volume) Count(ctx context.Context) error {
	v.firstUse.Do(v.countAfresh)
	if v.ledger.isCounted() {
		return nil
	}
	w := v.walker.join()
	w.hurry()
	select {
	case <-w.Done:
		return w.Err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Refresh has the volume counted again in the background, unless it was lately.
func (v *Volume) Refresh() { v.walker.refresh() }

// countAfresh starts the walk that a volume's first use calls for. What was
// stored or counted earlier is only an estimate: a volume is often filled on the
// disk between its creation and its first mount.
func (v *Volume) countAfresh() {
	if v.ledger.isCounted() {
		u := v.Usage()
		v.ledger.setEstimate(totals{u.Bytes, u.Files})
		v.walker.request(withSizes)
	} else {
		v.walker.join()
	}
}

// awaitCountBriefly gives the first walk a moment to end, so that an estimate is
// relied on only where counting is slow.
func (c Call) awaitCountBriefly() {
	v := c.volume
	if !v.ledger.isCounted() && v.Usage().Limit > 0 {
		w := v.walker.join()
		w.hurry()
		c.patience.Briefly(&w.Task)
	}
}

// awaitCount waits until the ledger is exact.
func (c Call) awaitCount() error {
	if c.volume.ledger.isCounted() {
		return nil
	}
	w := c.volume.walker.join()
	w.hurry()
	return c.patience.For(&w.Task, nil)
}

// recount has the volume counted again, unless it was lately. It reports
// whether that was quick enough to wait for.
func (c Call) recount() bool {
	w := c.volume.walker.recount()
	if w == nil {
		return false
	}
	w.hurry()
	return c.patience.Briefly(&w.Task)
}
