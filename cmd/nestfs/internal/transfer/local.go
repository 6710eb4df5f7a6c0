package transfer

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// A localDir is a directory on this machine. os.Root keeps each call within it.
type localDir struct {
	job  *Job
	root *os.Root
}

// Local returns the place at a path. Links in the path are followed, but for a
// last one that does not lead to a directory.
func (j *Job) Local(at string) (Place, error) {
	dir, name := filepath.Dir(at), filepath.Base(at)
	if info, err := os.Stat(at); err == nil && info.IsDir() {
		dir, name = at, "."
	} else if strings.HasSuffix(at, string(filepath.Separator)) {
		dir = filepath.Dir(dir)
	}
	root, err := os.OpenRoot(dir)
	return Place{j, localDir{j, root}, name, localRoute(dir)}, err
}

// localRoute returns the names that lead to a directory through no link, or none if that cannot be told.
func localRoute(dir string) []string {
	dir, _ = filepath.Abs(dir)
	dir, _ = filepath.EvalSymlinks(dir)
	return namesIn(filepath.ToSlash(dir))
}

// checkName refuses what this system would read as more than a name, such as NUL or a\b on Windows.
func checkName(name string) error {
	if name != "." && (!filepath.IsLocal(name) || filepath.Base(name) != name) {
		return errors.New("this system cannot have a file of that name")
	}
	return nil
}

func (d localDir) close() { d.root.Close() }

func (d localDir) stat(name string) (*Entry, error) {
	info, err := d.root.Lstat(name)
	if err != nil {
		return nil, err
	}
	return describe(info), nil
}

func (d localDir) open(name string) (dir, error) {
	if e, err := d.stat(name); err != nil {
		return nil, err
	} else if err := checkIsDir(d, e); err != nil {
		return nil, err
	}
	root, err := d.root.OpenRoot(name)
	return localDir{d.job, root}, err
}

func (d localDir) mkdir(name string, perm fs.FileMode) (dir, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	if err := d.root.Mkdir(name, perm); err != nil {
		return nil, err
	}
	return d.open(name)
}

func (d localDir) rmdir(name string) error {
	if e, err := d.stat(name); err != nil || !e.Mode.IsDir() {
		return cmp.Or[error](err, syscall.ENOTDIR) // Remove would take a file too
	}
	return d.root.Remove(name)
}

func (d localDir) unlink(name string) error { return d.root.Remove(name) }

// install has a file made under a temporary name, and then gives it its own.
func (d localDir) install(name string, create func(temporary string) error) error {
	if err := checkName(name); err != nil {
		return err
	}
	temporary := temporaryName()
	defer d.discard(temporary) // a rename between two names of one file leaves both
	if err := create(temporary); err != nil {
		return err
	}
	return d.root.Rename(temporary, name)
}

func (d localDir) mark(temporary string) error { return d.root.WriteFile(temporary, nil, 0o600) }

func (d localDir) discard(temporary string) {
	if _, err := d.stat(temporary); err == nil && d.root.Remove(temporary) != nil {
		d.job.warn(temporary, temporariesStay)
	}
}

// errLeftOut stops the installing of a file that this machine does not let us make.
var errLeftOut = errors.New("links or special files that cannot be made here are left out")

func (d localDir) put(name string, e *Entry) error {
	err := d.install(name, func(temporary string) (err error) {
		switch {
		case e.Mode.IsRegular():
			return d.writeFile(temporary, e)
		case e.Mode&fs.ModeSymlink != 0:
			err = d.root.Symlink(e.Target, temporary)
		default:
			err = d.mknod(temporary, e)
		}
		if isNotAllowed(err) {
			return errLeftOut
		} else if err != nil {
			return err
		}
		return d.apply(temporary, e)
	})
	if err == errLeftOut {
		d.job.leaveOut(e, err)
		return nil
	}
	return err
}

func (d localDir) writeFile(name string, e *Entry) error {
	f, err := d.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	err = readAll(e.content, func(c chunk) error {
		defer c.free()
		for offset, data := range c.runs {
			if _, err := f.WriteAt(data, offset); err != nil {
				return err
			}
		}
		startWriteback(f, c)
		return nil
	})
	if err != nil {
		return err
	}
	d.setXattrs(f, e)
	err = cmp.Or(f.Truncate(e.Size), d.apply(name, e), f.Sync(), f.Close())
	if err == nil && runtime.GOOS == "windows" { // which may date a file when its writer closes it
		err = d.setTimeOf(name, e)
	}
	return err
}

func (d localDir) update(name string, e *Entry) error {
	if !e.Mode.IsRegular() {
		return d.apply(name, e) // the directory's sync takes it along
	}
	if len(e.xattrs)+len(e.over.xattrs) > 0 && e.over.Mode&0o200 == 0 {
		_ = d.root.Chmod(name, e.over.Mode|0o200) // without it, setXattrs warns
	}
	f, err := d.root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrPermission) {
		return d.apply(name, e)
	} else if err != nil {
		return err
	}
	defer f.Close()
	d.setXattrs(f, e)
	return cmp.Or(d.apply(name, e), syncAttributes(f))
}

func (d localDir) link(name string, top dir, path string) error {
	root := top.(localDir).root
	below, err := filepath.Rel(root.Name(), d.root.Name())
	if err != nil {
		return err
	}
	return d.install(name, func(temporary string) error {
		return root.Link(filepath.FromSlash(path), filepath.Join(below, temporary))
	})
}

func (d localDir) chmod(mode fs.FileMode) error { return d.root.Chmod(".", mode) }

func (d localDir) setTime(mtime time.Time) error { return d.setTimeOf(".", &Entry{Mtime: mtime}) }

func (d localDir) finish(e *Entry) error {
	f, err := d.root.Open(".")
	if err != nil {
		return err
	}
	defer f.Close()
	if e != nil {
		d.setXattrs(f, e)
		if err := d.apply(".", e); err != nil {
			return err
		}
	}
	return syncAttributes(f)
}

// syncAttributes syncs a directory, or a file that is open only for reading.
func syncAttributes(f *os.File) error {
	err := f.Sync()
	if runtime.GOOS == "windows" || errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil // not every system can
	}
	return err
}

func (d localDir) setXattrs(f *os.File, e *Entry) {
	for name, value := range e.xattrs {
		if err := setXattr(f, name, value); err != nil {
			d.job.warn(e.Path, "extended attributes that cannot be set here are dropped")
		}
	}
	for _, name := range e.staleXattrs() {
		if err := removeXattr(f, name); err != nil {
			d.job.warn(e.Path, "extended attributes that cannot be removed here stay")
		}
	}
}

// apply sets the owner where that is allowed, and then the time and the mode.
func (d localDir) apply(name string, e *Entry) error {
	mode := e.Mode
	if err := d.root.Lchown(name, int(e.UID), int(e.GID)); err != nil {
		mode, err = d.job.keepsOurOwner(e)
		if err != nil {
			return err
		}
	}
	err := cmp.Or(d.setTimeOf(name, e), d.job.checkTime(e, func() (*Entry, error) { return d.stat(name) }))
	if err != nil || e.Mode&fs.ModeSymlink != 0 {
		return err
	}
	return d.root.Chmod(name, mode)
}
