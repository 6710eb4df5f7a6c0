//go:build linux

package catalog

import (
	"context"
	"io/fs"
	"path/filepath"
	"syscall"
)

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
		return diskUsage(ctx, c.path(r.dir()))
	}
	err = v.Count(ctx)
	return v.Usage().Bytes, err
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
