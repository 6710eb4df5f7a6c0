//go:build linux

package catalog

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/nestfs/nestfs/nfsserver/statefile"
)

const trashPrefix = "trash-"

// Delete removes a volume and its data. The data only moves to the trash, so a
// huge volume goes as quickly as a small one. One that is unknown counts as deleted.
func (c *Catalog) Delete(ctx context.Context, name string) error { return c.remove(ctx, name, true) }

// Forget drops the record of a volume whose data is gone, and of no other.
func (c *Catalog) Forget(ctx context.Context, name string) error { return c.remove(ctx, name, false) }

func (c *Catalog) remove(ctx context.Context, name string, withData bool) error {
	err := c.change(ctx, name, func(e *entry) error {
		present, err := c.exists(e.record.dir())
		if err != nil || !withData && (present || e.record.ArchivedAs != "") {
			return err
		}
		if err := c.withdraw(e); err != nil {
			return err
		}
		if present {
			if err := c.move(e.record.dir(), filepath.Join(workDir, trashPrefix+rand.Text())); err != nil {
				return err
			}
			c.wakeSweeper()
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

// withdraw stops serving a volume.
func (c *Catalog) withdraw(e *entry) error {
	c.mu.Lock()
	v, clones := e.volume, e.clones
	if clones == 0 {
		e.volume = nil
	}
	c.mu.Unlock()
	if clones > 0 {
		return errors.New("a clone of it is being made; this will be tried again")
	} else if v != nil {
		v.Close()
	}
	c.unlink(e.record)
	return c.exports.remove(e.record.Name)
}

// Archive moves a volume's data to a name that people can read.
func (c *Catalog) Archive(ctx context.Context, name string, now time.Time) error {
	return c.change(ctx, name, func(e *entry) error {
		if err := c.withdraw(e); err != nil {
			return err
		}
		present, err := c.exists(name)
		if !present {
			return err // it is in the archive already, or lost
		}
		if r := e.record; r.ArchivedAs == "" {
			// The end of the PV's name keeps two of one second apart.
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
		if present, err := c.exists(r.Name); err != nil {
			return err
		} else if !present {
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

// discard hands a directory in the work directory to the sweeper.
func (c *Catalog) discard(dir string) {
	if os.Remove(c.path(dir)) != nil && c.files.Rename(dir, filepath.Join(workDir, trashPrefix+rand.Text())) == nil {
		c.wakeSweeper()
	}
}

// discardUnfinished clears away the volumes that a crash left half made.
func (c *Catalog) discardUnfinished() error {
	left, err := os.ReadDir(c.path(workDir))
	for _, entry := range left {
		if !strings.HasPrefix(entry.Name(), trashPrefix) {
			c.discard(filepath.Join(workDir, entry.Name()))
		}
	}
	c.wakeSweeper()
	return errors.Join(err, statefile.SyncDir(c.server.StateDir()))
}

func (c *Catalog) wakeSweeper() {
	select {
	case c.trash <- struct{}{}:
	default:
	}
}

// Sweep empties the trash whenever there is any, until ctx ends.
func (c *Catalog) Sweep(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.trash:
		}
		entries, err := os.ReadDir(c.path(workDir))
		for _, entry := range entries {
			if strings.HasPrefix(entry.Name(), trashPrefix) && ctx.Err() == nil {
				err = errors.Join(err, removeAll(c.path(workDir, entry.Name())))
			}
		}
		if err != nil {
			c.log.Warn("cannot free the space of a deleted volume; this will be tried again in a minute", "error", err)
			time.AfterFunc(time.Minute, c.wakeSweeper)
		}
	}
}

// removeAll also removes directories that their owner closed to itself.
func removeAll(dir string) error {
	if err := os.RemoveAll(dir); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	_ = filepath.WalkDir(dir, func(path string, d fs.DirEntry, _ error) error {
		if d != nil && d.IsDir() {
			_ = os.Chmod(path, 0o700) // what stays closed fails below
		}
		return nil
	})
	return os.RemoveAll(dir)
}

// diskUsage adds up a tree's blocks, counting a hard-linked file once.
func diskUsage(ctx context.Context, dir string) (bytes int64, err error) {
	linked := map[uint64]bool{}
	err = filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err != nil || path == dir {
			return ctx.Err() // what cannot be read is not counted
		}
		if info, err := d.Info(); err == nil {
			st := info.Sys().(*syscall.Stat_t)
			if !linked[st.Ino] {
				bytes += st.Blocks * 512
			}
			if st.Nlink > 1 && !d.IsDir() {
				linked[st.Ino] = true
			}
		}
		return ctx.Err()
	})
	return bytes, err
}
