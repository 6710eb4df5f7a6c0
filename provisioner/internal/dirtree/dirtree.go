//go:build linux

// Package dirtree measures and removes the directory trees that users have made, however deep they are.
package dirtree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// Remove also removes directories that their owner closed to itself. What is
// mounted within dir is not the volume's, so it waits for that to go.
func Remove(dir string) error {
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
	w := walk{
		visit: func(dirFD int, name string) bool {
			err := unix.Unlinkat(dirFD, name, 0)
			if err == unix.EISDIR {
				OpenToOwner(dirFD, name)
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

// OpenToOwner lets a directory's owner read and change it. It leaves a failure to the step that needs that.
func OpenToOwner(dirFD int, name string) {
	var st unix.Stat_t
	err := unix.Fstatat(dirFD, name, &st, unix.AT_SYMLINK_NOFOLLOW)
	if err == nil && st.Mode&0o700 != 0o700 {
		_ = unix.Fchmodat(dirFD, name, st.Mode&0o7777|0o700, 0)
	}
}

// Usage adds up the blocks below a directory, counting a hard-linked file once.
// What cannot be read is not counted.
func Usage(ctx context.Context, dir string) (bytes int64, err error) {
	linked, isTop := map[uint64]bool{}, true
	w := walk{visit: func(dirFD int, name string) bool {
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
