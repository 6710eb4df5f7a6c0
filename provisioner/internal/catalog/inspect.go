//go:build linux

package catalog

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/provisioner/internal/dirtree"
)

// DiskSize returns the size of the disk that the volumes share, or 0 if that is unknown.
func (c *Catalog) DiskSize() int64 {
	var stat unix.Statfs_t
	if err := unix.Statfs(c.server.Dir(), &stat); err != nil || stat.Frsize <= 0 {
		return 0
	}
	return int64(min(stat.Blocks, 1<<62/uint64(stat.Frsize))) * int64(stat.Frsize)
}

// Used returns the space that a volume's data takes, walking it if need be.
func (c *Catalog) Used(ctx context.Context, name string) (bytes int64, err error) {
	c.mu.Lock()
	e, found := c.byName[name]
	if !found {
		c.mu.Unlock()
		return 0, ErrNotFound
	}
	v, r := e.volume, e.record
	c.mu.Unlock()
	if v == nil || r.Block {
		return dirtree.Usage(ctx, c.path(r.dir()))
	}
	err = v.Count(ctx)
	return v.Usage().Bytes, err
}

// An Entry is a file in a volume. Its name is "." for the directory that was asked about.
type Entry struct {
	Name     string
	UID, GID int64
	Mode     fs.FileMode
}

// Peek describes a directory in a volume, and then up to limit of its entries.
// It follows no link out of the volume.
func (c *Catalog) Peek(name, dir string, limit int) ([]Entry, error) {
	root, err := os.OpenRoot(c.path(name))
	if err != nil {
		return nil, err
	}
	defer root.Close()
	f, err := root.OpenFile(filepath.Join(".", dir), os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	self, err := f.Stat()
	if err != nil {
		return nil, err
	}
	entries := []Entry{entryOf(".", self)}
	children, _ := f.Readdir(limit) // those that were read will do
	for _, child := range children {
		entries = append(entries, entryOf(child.Name(), child))
	}
	return entries, nil
}

func entryOf(name string, info fs.FileInfo) Entry {
	st := info.Sys().(*syscall.Stat_t)
	return Entry{name, int64(st.Uid), int64(st.Gid), info.Mode()}
}
