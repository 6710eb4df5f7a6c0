//go:build linux

package catalog

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/statefile"
)

func (c *Catalog) path(names ...string) string {
	return filepath.Join(append([]string{c.server.Dir()}, names...)...)
}

func (c *Catalog) exists(dir string) (bool, error) {
	_, err := os.Lstat(c.path(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// readIfPresent returns "" for a file that does not exist.
func readIfPresent(file string) (text string, present bool, err error) {
	data, err := statefile.Read(file)
	if errors.Is(err, fs.ErrNotExist) {
		return "", false, nil
	}
	return string(data), err == nil, err
}

// move durably renames a directory within the data directory.
func (c *Catalog) move(from, to string) error {
	err := c.files.Rename(from, to)
	if errors.Is(err, os.ErrPermission) {
		// Without privilege, moving a directory needs leave to write in it.
		openToOwner(unix.AT_FDCWD, c.path(from))
		err = c.files.Rename(from, to)
	}
	if err != nil {
		return err
	}
	return statefile.SyncDir(filepath.Dir(c.path(to)))
}

// openToOwner does what it can, and leaves the error to the step that needs it.
func openToOwner(dirFD int, name string) {
	var st unix.Stat_t
	err := unix.Fstatat(dirFD, name, &st, unix.AT_SYMLINK_NOFOLLOW)
	if err == nil && st.Mode&0o700 != 0o700 {
		_ = unix.Fchmodat(dirFD, name, st.Mode&0o7777|0o700, 0)
	}
}
