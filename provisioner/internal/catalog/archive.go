//go:build linux

package catalog

import (
	"context"
	"fmt"
	"time"
)

// Archive moves a volume's data to a name that people can read.
func (c *Catalog) Archive(ctx context.Context, name string, now time.Time) error {
	return c.change(ctx, name, func(e *entry) error {
		if err := c.withdraw(e); err != nil {
			return err
		}
		if err := c.standIn.Remove(name); err != nil {
			return err
		}
		present, err := c.exists(name)
		if !present {
			return err // it is in the archive already, or lost
		}
		if e.record.ArchivedAs == "" {
			r := e.record
			// The end of the PV's name tells apart two volumes of one claim that are archived in the same second.
			r.ArchivedAs = fmt.Sprintf("%s_%.150s_%s_%s", r.Claim.Namespace, r.Claim.Name,
				now.UTC().Format("2006-01-02T150405"), name[max(0, len(name)-6):])
			r.Published, r.Attachments = true, nil
			if err := c.commit(e, r); err != nil {
				return err
			}
		}
		return c.moveToArchive(e.record)
	})
}

func (c *Catalog) moveToArchive(r Record) error {
	if present, err := c.exists(r.Name); !present {
		return err
	}
	if err := c.files.MkdirAll(archiveDir, 0o755); err != nil {
		return err
	}
	return c.move(r.Name, r.dir())
}

// Unarchive serves an archived volume again. It does nothing to any other.
func (c *Catalog) Unarchive(ctx context.Context, name string) error {
	return c.change(ctx, name, func(e *entry) error {
		r := e.record
		if r.ArchivedAs == "" {
			return nil
		}
		// A crash before the record is saved only puts it back in the archive.
		present, err := c.exists(r.Name)
		if err != nil {
			return err
		}
		if !present {
			if err := c.move(r.dir(), r.Name); err != nil {
				return err
			}
		}
		r.ArchivedAs = ""
		if err := c.save(r); err != nil {
			return err
		}
		return c.serve(r)
	})
}
