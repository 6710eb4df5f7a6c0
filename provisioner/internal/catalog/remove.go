//go:build linux

package catalog

import (
	"context"
	"errors"
	"io/fs"
	"os"
)

// Delete removes a volume and its data. The data only moves to the trash, so a
// huge volume goes as quickly as a small one. One that is unknown counts as deleted.
func (c *Catalog) Delete(ctx context.Context, name string) error {
	return c.removeIf(ctx, name, func(Record, bool) bool { return true })
}

// Forget drops the record of a volume whose data is gone, and of no other.
func (c *Catalog) Forget(ctx context.Context, name string) error {
	return c.removeIf(ctx, name, func(r Record, present bool) bool { return !present && r.ArchivedAs == "" })
}

// DeleteUnpublished deletes a volume unless its PV is known to have existed.
func (c *Catalog) DeleteUnpublished(ctx context.Context, name string) error {
	return c.removeIf(ctx, name, func(r Record, _ bool) bool { return !r.Published })
}

// Empty reports whether a volume is known to hold nothing.
func (c *Catalog) Empty(name string) bool {
	entries, err := c.files.ReadDir(name)
	return len(entries) == 0 && (err == nil || errors.Is(err, fs.ErrNotExist))
}

func (c *Catalog) removeIf(ctx context.Context, name string, wanted func(r Record, present bool) bool) error {
	err := c.change(ctx, name, func(e *entry) error {
		present, err := c.exists(e.record.dir())
		if err != nil || !wanted(e.record, present) {
			return err
		}
		if err := c.withdraw(e); err != nil {
			return err
		}
		if present {
			if err := c.move(e.record.dir(), newTrashName()); err != nil {
				return err
			}
			c.wakeSweeper()
		}
		// This needs room, so on a full disk it succeeds only once the data has gone.
		if err := c.standIn.Remove(name); err != nil {
			return err
		}
		if err := os.Remove(c.recordPath(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.byName, name)
		return nil
	})
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}
