//go:build linux

package catalog

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/uuid"
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/statefile"
	"github.com/nestfs/nestfs/provisioner/internal/dirtree"
	"github.com/nestfs/nestfs/provisioner/internal/ganesha"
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
		dirtree.OpenToOwner(unix.AT_FDCWD, c.path(from))
		err = c.files.Rename(from, to)
	}
	if err != nil {
		return err
	}
	return statefile.SyncDir(filepath.Dir(c.path(to)))
}

// establishIdentity returns the data directory's identity, giving it one if it has none.
func (c *Catalog) establishIdentity() (string, error) {
	file := c.path(ganesha.IdentityFile)
	text, _, err := readIfPresent(file)
	if id := strings.TrimSpace(text); id != "" || err != nil {
		return id, err
	}
	id := uuid.NewString()
	return id, statefile.Write(file, []byte(id))
}

// Identity returns what tells this data directory from any other.
func (c *Catalog) Identity() string { return c.identity }
