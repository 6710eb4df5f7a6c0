//go:build linux

package catalog

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/statefile"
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
				err = errors.Join(err, removeAll(c.path(workDir, entry.Name())))
			}
		}
		if err != nil {
			c.log.Warn("cannot free the space of a deleted volume; this will be tried again in a minute", "error", err)
			time.AfterFunc(time.Minute, c.wakeSweeper)
		}
	}
}

// removeAll also removes directories that their owner closed to itself. What is
// mounted within dir is not the volume's, so it waits for that to go.
func removeAll(dir string) error {
	parent, err := filepath.EvalSymlinks(filepath.Dir(dir))
	if err != nil {
		return err
	}
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(filepath.Join(parent, filepath.Base(dir))))
	if err != nil {
		return err
	}
	if len(mounts) > 0 {
		return fmt.Errorf("%s is a mount; unmount it", mounts[0].Mountpoint)
	}
	for {
		removed, err := removeTree(parent, filepath.Base(dir))
		// Some file systems skip names when a directory shrinks while it is read.
		if !errors.Is(err, unix.ENOTEMPTY) || removed == 0 {
			return err
		}
	}
}

// removeTree removes all that it can, and returns the first failure.
func removeTree(parent, top string) (removed int, failure error) {
	note := func(name string, err error) {
		if err == nil {
			removed++
		} else if err != unix.ENOENT && failure == nil {
			failure = fmt.Errorf("remove %q in %s: %w", name, filepath.Join(parent, top), err)
		}
	}
	w := treeWalk{
		visit: func(dirFD int, name string) bool {
			err := unix.Unlinkat(dirFD, name, 0)
			if err == unix.EISDIR {
				openToOwner(dirFD, name)
				return true
			}
			note(name, err)
			return false
		},
		left: func(dirFD int, name string, readErr error) {
			err := unix.Unlinkat(dirFD, name, unix.AT_REMOVEDIR)
			if err != nil && readErr != nil {
				err = readErr
			}
			note(name, err)
		},
	}
	err := w.run(context.Background(), parent, top)
	return removed, cmp.Or(err, failure)
}
