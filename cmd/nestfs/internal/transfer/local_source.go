package transfer

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"
)

func (d localDir) find(name, as string) (found, error) {
	at := filepath.Join(d.root.Name(), name)
	info, err := os.Stat(at + string(filepath.Separator)) // a directory may be named through a link
	if err != nil {
		info, err = os.Lstat(at)
	}
	if err != nil {
		return found{}, err
	}
	return foundLocally(at, as, info), nil
}

func foundLocally(at, as string, info fs.FileInfo) found {
	e := describe(info)
	e.Path, e.load = as, func(e *Entry) error { return loadLocal(at, e) }
	f := found{Entry: e, showsXattrs: func() bool {
		values, _, _ := readXattrs(at) // a load reports the failure, if it matters
		return len(values) > 0
	}}
	if e.Mode.IsRegular() {
		e.live = localFile{path: at, listed: info}
	} else if e.Mode.IsDir() {
		f.contents = localContents{at, as, info}
	}
	return f
}

type localContents struct {
	at, as string
	listed fs.FileInfo
}

func (c localContents) stat(name string) (*Entry, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	info, err := os.Lstat(filepath.Join(c.at, name))
	if err != nil {
		return nil, err
	}
	return describe(info), nil
}

func (c localContents) list(visit func(found) error) error {
	dir, err := openListed(c.at, c.listed)
	if err != nil {
		return err
	}
	defer dir.Close()
	for {
		children, err := dir.Readdir(256)
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		for _, child := range children {
			name := child.Name()
			if err := visit(foundLocally(filepath.Join(c.at, name), path.Join(c.as, name), child)); err != nil {
				return err
			}
		}
	}
}

func loadLocal(at string, e *Entry) (err error) {
	switch {
	case e.Mode&fs.ModeSymlink != 0:
		e.Target, err = os.Readlink(at)
		e.Target = filepath.ToSlash(e.Target)
	case e.Mode.IsRegular() || e.Mode.IsDir():
		e.xattrs, e.hasOtherXattrs, err = readXattrs(at)
	}
	return err
}

// openListed opens the file that a listing described, and no other that has taken its name.
func openListed(path string, listed fs.FileInfo) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // it may be a FIFO by now
	if err != nil {
		return nil, checkSame(listed, nil, err)
	}
	now, err := f.Stat()
	if err := checkSame(listed, now, err); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// checkSame takes the results of a stat.
func checkSame(listed, now fs.FileInfo, err error) error {
	// A new file may be given the number of one that is gone.
	isOther := err == nil && (!os.SameFile(listed, now) || listed.Mode().Type() != now.Mode().Type())
	if isOther || errors.Is(err, fs.ErrNotExist) {
		return errReplaced
	}
	return err
}

type localFile struct {
	path   string
	listed fs.FileInfo
	size   int64
}

func (l localFile) version() (version, error) {
	now, err := os.Lstat(l.path)
	if err := checkSame(l.listed, now, err); err != nil {
		return version{}, err
	}
	return version{now.Size(), now.ModTime()}, nil
}

func (l localFile) upTo(size int64) content { return localFile{l.path, l.listed, size} }

func (l localFile) extents() ([]extent, error) {
	f, err := openListed(l.path, l.listed)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return localExtents(f, l.size)
}

func (l localFile) read(extents []extent, take func(chunk) error) error {
	f, err := openListed(l.path, l.listed)
	if err != nil {
		return err
	}
	defer f.Close()
	for piece := range pieces(extents) {
		c := newChunk(piece)
		if _, err := f.ReadAt(c.data, c.offset); err == io.EOF {
			return errChanged
		} else if err != nil {
			return err
		}
		if err := take(c); err != nil {
			return err
		}
	}
	return nil
}
