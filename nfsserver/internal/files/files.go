//go:build linux

// Package files gives this process a volume's files by path. It reads straight
// from the disk, and makes every change through the volume's gate, as clients do.
package files

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"github.com/go-git/go-billy/v5"
	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-billy/v5/util"
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

// Like billy's own file systems, this one makes a new name's missing parents.
const parentMode = 0o755

type filesystem struct {
	billy.Filesystem // the disk, for all that changes nothing
	volume           *volume.Volume
	top              string // the volume's directory, which is Root or lies above it
}

// New returns the files of the volume in dir.
func New(v *volume.Volume, dir string) billy.Filesystem {
	return &filesystem{osfs.New(dir, osfs.WithBoundOS()), v, dir}
}

func (f *filesystem) enter() volume.Call { return f.volume.Enter(volume.Terms{Self: true}) }

// resolve follows a path's symlinks within Root, and returns the names that lead
// to it from the top. The path may start with Root, as a File's Name does.
func (f *filesystem) resolve(path string) ([]string, error) {
	path, err := securejoin.SecureJoin(f.Root(), strings.TrimPrefix(path+"/", f.Root()+"/"))
	if err != nil {
		return nil, err
	}
	return strings.FieldsFunc(strings.TrimPrefix(path, f.top), func(r rune) bool { return r == '/' }), nil
}

// find returns the file at the end of some names. If mode is set, it makes those that are missing as directories.
func (f *filesystem) find(names []string, mode inode.Option[uint32]) (inode.Ref, error) {
	c, ref := f.enter(), inode.Root
	for _, name := range names {
		if mode.Set {
			_, _, err := c.Create(ref, name, volume.Spec{Type: unix.S_IFDIR, Settings: inode.Settings{Mode: mode}})
			if err != nil && err != unix.EEXIST {
				return ref, err
			}
		}
		entry, _, err := c.Lookup(ref, name)
		if err != nil {
			return ref, err
		}
		ref = entry.Ref
	}
	return ref, nil
}

// split returns a path's directory, and its last name, which is not followed.
func (f *filesystem) split(path string, makeParents bool) (dir inode.Ref, name string, err error) {
	path = filepath.Clean(strings.TrimPrefix(path+"/", f.Root()+"/"))
	names, err := f.resolve(filepath.Dir(path))
	if err != nil {
		return dir, "", err
	}
	dir, err = f.find(names, inode.Option[uint32]{Value: f.masked(parentMode), Set: makeParents})
	return dir, filepath.Base(path), err
}

func modeBits(mode fs.FileMode) uint32 {
	bits := uint32(mode.Perm())
	for flag, bit := range map[fs.FileMode]uint32{
		fs.ModeSetuid: unix.S_ISUID, fs.ModeSetgid: unix.S_ISGID, fs.ModeSticky: unix.S_ISVTX,
	} {
		if mode&flag != 0 {
			bits |= bit
		}
	}
	return bits
}

func (f *filesystem) masked(mode fs.FileMode) uint32 { return modeBits(mode) &^ f.volume.Umask() }

func pathError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}

func (f *filesystem) Create(path string) (billy.File, error) {
	return f.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o666)
}

func (f *filesystem) TempFile(dir, prefix string) (billy.File, error) {
	return util.TempFile(f, filepath.Clean(dir), prefix)
}

func (f *filesystem) MkdirAll(path string, mode fs.FileMode) error {
	names, err := f.resolve(path)
	if err == nil {
		// Only a directory has ".".
		_, err = f.find(append(names, "."), inode.Some(f.masked(mode)))
	}
	return pathError("mkdir", path, err)
}

func (f *filesystem) Symlink(target, path string) error {
	dir, name, err := f.split(path, true)
	if err == nil {
		_, _, err = f.enter().Create(dir, name, volume.Spec{Type: unix.S_IFLNK, Target: target})
	}
	return pathError("symlink", path, err)
}

func (f *filesystem) Rename(from, to string) error {
	fromDir, fromName, err := f.split(from, false)
	if err != nil {
		return pathError("rename", from, err)
	}
	toDir, toName, err := f.split(to, true)
	if err == nil {
		_, _, err = f.enter().Rename(fromDir, fromName, toDir, toName)
	}
	return pathError("rename", from, err)
}

func (f *filesystem) Remove(path string) error {
	dir, name, err := f.split(path, false)
	if err == nil {
		_, err = f.enter().Remove(dir, name, false)
	}
	if errors.Is(err, unix.EISDIR) {
		_, err = f.enter().Remove(dir, name, true)
	}
	return pathError("remove", path, err)
}

// Chmod is billy.Chmod.
func (f *filesystem) Chmod(path string, mode fs.FileMode) error {
	names, err := f.resolve(path)
	if err != nil {
		return err
	}
	ref, err := f.find(names, inode.Option[uint32]{})
	if err == nil {
		_, err = f.enter().SetAttr(ref, inode.Settings{Mode: inode.Some(modeBits(mode))}, nil)
	}
	return pathError("chmod", path, err)
}

func (f *filesystem) Chroot(path string) (billy.Filesystem, error) {
	below, err := f.Filesystem.Chroot(path)
	if err != nil {
		return nil, err
	}
	return &filesystem{below, f.volume, f.top}, nil
}
