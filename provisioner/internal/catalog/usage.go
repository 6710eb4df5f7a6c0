//go:build linux

package catalog

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"

	"golang.org/x/sys/unix"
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

// diskUsage adds up the blocks below a directory, counting a hard-linked file once.
// What cannot be read is not counted.
func diskUsage(ctx context.Context, dir string) (bytes int64, err error) {
	linked, isTop := map[uint64]bool{}, true
	w := treeWalk{visit: func(dirFD int, name string) bool {
		var st unix.Stat_t
		if err := unix.Fstatat(dirFD, name, &st, unix.AT_SYMLINK_NOFOLLOW); err != nil {
			return false
		}
		isDir := st.Mode&unix.S_IFMT == unix.S_IFDIR
		if !isTop && !linked[st.Ino] {
			bytes += st.Blocks * 512
		}
		isTop = false
		if st.Nlink > 1 && !isDir {
			linked[st.Ino] = true
		}
		return isDir
	}}
	err = w.run(ctx, filepath.Dir(dir), filepath.Base(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	return bytes, err
}
