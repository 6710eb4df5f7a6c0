//go:build linux

package catalog

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nestfs/nestfs/nfsserver/statefile"
	"github.com/nestfs/nestfs/provisioner/internal/dirtree"
)

const trashPrefix = "trash-"

func newTrashName() string { return filepath.Join(workDir, trashPrefix+rand.Text()) }

// discard hands a directory in the work directory to the sweeper.
func (c *Catalog) discard(dir string) {
	if err := os.Remove(c.path(dir)); err == nil {
		return // it was empty
	}
	if err := c.files.Rename(dir, newTrashName()); err == nil {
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
				err = errors.Join(err, dirtree.Remove(c.path(workDir, entry.Name())))
			}
		}
		if err != nil {
			c.log.Warn("cannot free the space of a deleted volume; this will be tried again in a minute", "error", err)
			time.AfterFunc(time.Minute, c.wakeSweeper)
		}
	}
}
