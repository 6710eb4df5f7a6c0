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

func (d localDir) source(name, as string) Source {
	at := filepath.Join(d.root.Name(), name)
	return &treeSource{job: d.job, top: func() (found, error) {
		info, err := os.Stat(at + string(filepath.Separator)) // a directory may be named through a link
		if err != nil {
			info, err = os.Lstat(at)
		}
		if err != nil {
			return found{}, err
		}
		return d.found(at, as, info), nil
	}}
}

func (d localDir) found(at, as string, info fs.FileInfo) found {
	e, id, names := describe(info)
	e.Path, e.load = as, func() error { return d.load(at, e) }
	if e.Mode.IsRegular() {
		e.live = localFile{path: at, listed: info}
	}
	return found{e, id, names, func(visit func(found) error) error {
		return listLocal(at, info, func(child fs.FileInfo) error {
			return visit(d.found(filepath.Join(at, child.Name()), path.Join(as, child.Name()), child))
		})
	}}
}

func listLocal(at string, listed fs.FileInfo, visit func(fs.FileInfo) error) error {
	dir, err := openListed(at, listed)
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
			if err := visit(child); err != nil {
				return err
			}
		}
	}
}

func (d localDir) load(at string, e *Entry) (err error) {
	switch {
	case e.Mode&fs.ModeSymlink != 0:
		e.Target, err = os.Readlink(at)
		e.Target = filepath.ToSlash(e.Target)
	case e.Mode.IsRegular() || e.Mode.IsDir():
		var hasOthers bool
		e.xattrs, hasOthers, err = readXattrs(at)
		if hasOthers {
			d.job.warn(e.Path, otherXattrsDropped)
		}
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
