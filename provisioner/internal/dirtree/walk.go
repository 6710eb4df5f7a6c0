//go:build linux

package dirtree

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// namesPerRead bounds the memory that a large directory takes.
const namesPerRead = 1024

// A walk visits a tree of any depth, as users can make one far deeper than a path
// can be long, or than the server has descriptors. It keeps one directory open, and
// goes back up by "..". It follows no symlink.
type walk struct {
	// visit is called for each name, and says whether it is a directory to enter.
	visit func(dirFD int, name string) (enter bool)
	// left, if it is not nil, is called after such a directory, with the error of reading it.
	left func(dirFD int, name string, err error)

	dir    *os.File
	levels []level
}

// A level is a directory that the walk is in or below.
type level struct {
	name    string
	id      fileID
	pending []string // directories to enter
	err     error
}

type fileID struct{ device, ino uint64 }

// run visits a name in the directory parent, and all that is below it.
func (w *walk) run(ctx context.Context, parent, name string) error {
	dir, id, err := openDirAt(unix.AT_FDCWD, parent+"/.") // the path to it may end in a symlink
	if err != nil {
		return fmt.Errorf("open %s: %w", parent, err)
	}
	w.dir, w.levels = dir, []level{{id: id}}
	defer func() { w.dir.Close() }()
	w.meet(name)
	for err == nil {
		here := &w.levels[len(w.levels)-1]
		switch last := len(here.pending) - 1; {
		case last >= 0:
			name, here.pending = here.pending[last], here.pending[:last]
			w.enter(ctx, name)
			err = ctx.Err()
		case len(w.levels) > 1:
			err = w.climb()
		default:
			return nil
		}
	}
	return err
}

func (w *walk) fd() int { return int(w.dir.Fd()) }

func (w *walk) meet(name string) {
	if w.visit(w.fd(), name) {
		here := &w.levels[len(w.levels)-1]
		here.pending = append(here.pending, name)
	}
}

func (w *walk) enter(ctx context.Context, name string) {
	dir, id, err := openDirAt(w.fd(), name)
	if err != nil {
		w.leave(name, err)
		return
	}
	w.dir.Close()
	w.dir, w.levels = dir, append(w.levels, level{name: name, id: id})
	for err == nil && ctx.Err() == nil {
		var names []string
		names, err = dir.Readdirnames(namesPerRead)
		for _, name := range names {
			w.meet(name)
		}
	}
	if err != io.EOF {
		w.levels[len(w.levels)-1].err = err
	}
}

func (w *walk) climb() error {
	done := w.levels[len(w.levels)-1]
	w.levels = w.levels[:len(w.levels)-1]
	parent, id, err := openDirAt(w.fd(), "..")
	if err != nil {
		return fmt.Errorf("leave the directory %q: %w", done.name, err)
	}
	w.dir.Close()
	w.dir = parent
	if id != w.levels[len(w.levels)-1].id {
		return fmt.Errorf("the directory %q was moved while it was read", done.name)
	}
	w.leave(done.name, done.err)
	return nil
}

func (w *walk) leave(name string, err error) {
	if w.left != nil {
		w.left(w.fd(), name, err)
	}
}

// openDirAt opens a directory that can be both read and searched, so that it has a way back up.
func openDirAt(dirFD int, name string) (*os.File, fileID, error) {
	fd, err := unix.Openat(dirFD, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fileID{}, err
	}
	var st unix.Stat_t
	if err := unix.Fstatat(fd, ".", &st, 0); err != nil {
		return nil, fileID{}, errors.Join(err, unix.Close(fd))
	}
	return os.NewFile(uintptr(fd), name), fileID{st.Dev, st.Ino}, nil
}
