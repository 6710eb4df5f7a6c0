package transfer

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"
)

type localSource struct {
	job      *Job
	path, as string
	links    hardLinks
}

func (d localDir) source(name, as string) Source {
	return &localSource{d.job, filepath.Join(d.root.Name(), name), as, hardLinks{job: d.job}}
}

func (*localSource) isStream() bool { return false }

func (s *localSource) walk(_ context.Context, visit func(*Entry) error) error {
	info, err := os.Stat(s.path + string(filepath.Separator)) // a directory may be named through a link
	if err != nil {
		info, err = os.Lstat(s.path)
	}
	if err != nil {
		return err
	}
	return s.visitTree(s.path, s.as, info, 0, visit)
}

func (s *localSource) visitTree(at, as string, info fs.FileInfo, depth int, visit func(*Entry) error) error {
	e, id, names := describe(info)
	e.Path = as
	s.links.mark(e, id, names)
	if e.SameAs == "" {
		e.load = func() error { return s.load(at, e) }
		if e.Mode.IsRegular() {
			e.live = localFile{path: at, listed: info}
		}
	}
	if err := visit(e); err != nil || !info.IsDir() {
		return err
	} else if depth == maxDepth {
		return failedAt(as, errTooDeep)
	}
	dir, err := openListed(at, info)
	if err != nil {
		return failedAt(as, err)
	}
	defer dir.Close()
	for {
		children, err := dir.Readdir(256)
		if err == io.EOF {
			return nil
		} else if err != nil {
			return failedAt(as, err)
		}
		for _, child := range children {
			err := s.visitTree(filepath.Join(at, child.Name()), path.Join(as, child.Name()), child, depth+1, visit)
			if err != nil {
				return err
			}
		}
	}
}

func (s *localSource) load(at string, e *Entry) (err error) {
	switch {
	case e.Mode&fs.ModeSymlink != 0:
		e.Target, err = os.Readlink(at)
		e.Target = filepath.ToSlash(e.Target)
	case e.Mode.IsRegular() || e.Mode.IsDir():
		var hasOthers bool
		e.Xattrs, hasOthers, err = readXattrs(at)
		if hasOthers {
			s.job.warn(e.Path, otherXattrsDropped)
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
