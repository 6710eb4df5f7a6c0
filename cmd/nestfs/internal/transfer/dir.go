package transfer

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"
)

// A dir is an open directory on the local disk or on a server. No method follows a symbolic link.
type dir interface {
	// stat describes a name, or the directory itself as ".".
	stat(name string) (*Entry, error)
	// open opens a directory in it, or itself again as ".".
	open(name string) (dir, error)
	// mkdir fails with fs.ErrExist if anything has the name.
	mkdir(name string, perm fs.FileMode) (dir, error)
	// put makes anything but a directory or a hard link. The file gets its name, and so replaces
	// what had it, only once it is whole and synced. A put that fails leaves nothing.
	put(name string, e *Entry) error
	// link is put for a further name of the file at a path below top.
	link(name string, top dir, path string) error
	// update gives a file that exists an entry's attributes, and syncs it.
	update(name string, e *Entry) error
	// unlink removes anything but a directory.
	unlink(name string) error
	// mark makes an empty file, which discard is to remove.
	mark(temporary string) error
	// discard removes a temporary name, if it exists, and warns if it cannot.
	discard(temporary string)
	// rmdir removes a directory if it is empty.
	rmdir(name string) error
	// chmod sets the directory's own mode, and setTime its time of modification.
	chmod(mode fs.FileMode) error
	setTime(mtime time.Time) error
	// finish gives the directory an entry's attributes, unless that is nil, and syncs it.
	finish(e *Entry) error
	// find starts a walk at a name, or at the directory itself as ".". The path of what it finds is as.
	find(name, as string) (found, error)
	close()
}

var (
	errTooDeep = fmt.Errorf("the tree is more than %d directories deep", maxDepth)
	errOutside = errors.New("that name leads outside the destination, so it is refused")
)

// An obstacle is what has a name that a copy needs, and what to do but remove it.
type obstacle struct{ what, otherwise string }

var (
	directoryInTheWay = obstacle{"a directory is in the way", "choose another destination"}
	fileInTheWay      = obstacle{"a file is in the way of a directory", "choose another destination"}
	specialInTheWay   = obstacle{"a link or a special file is in the way", "choose another destination"}
	linkInTheWay      = obstacle{
		"a symbolic link is in the way of a directory, and links are not followed", "copy to where it leads",
	}
)

func (o obstacle) in(d dir) error {
	if _, isRemote := d.(remoteDir); isRemote {
		return obstacleError{o, "remove it with nestfs rm"}
	}
	return obstacleError{o, "remove it"}
}

type obstacleError struct {
	obstacle
	remedy string
}

func (e obstacleError) Error() string {
	return fmt.Sprintf("%s; %s, or %s", e.what, e.remedy, e.otherwise)
}

// checkIsDir says why an entry of d cannot be opened as a directory.
func checkIsDir(d dir, e *Entry) error {
	switch {
	case e.Mode.IsDir():
		return nil
	case e.Mode&fs.ModeSymlink != 0:
		return linkInTheWay.in(d)
	}
	return fileInTheWay.in(d)
}

// A Place is a name in a directory, which may not exist. The name "." is the directory itself.
type Place struct {
	job  *Job
	dir  dir
	Name string
	// route has the names that lead to the directory, from the top of its machine or server.
	route []string
}

// Parent returns the place of p's directory.
func (p Place) Parent() Place { return Place{p.job, p.dir, ".", p.route} }

// Stat describes what is at the place.
func (p Place) Stat() (*Entry, error) { return p.dir.stat(p.Name) }

// Source returns the tree at the place. Its top is called as, which may be ".".
func (p Place) Source(as string) Source { return &treeSource{top: p, as: as} }

func (p Place) find(as string) (found, error) {
	f, err := p.dir.find(p.Name, as)
	return f, failedAt(p.Name, err)
}

// Close lets go of the directory.
func (p Place) Close() { p.dir.close() }

const temporariesStay = "unfinished files could not be removed, and are yours to delete"

// temporaryName is for a file until it is whole.
func temporaryName() string { return ".nestfs-cp-" + rand.Text() }

func namesIn(path string) []string {
	return strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
}

// isPlainName reports whether a name can only mean an entry of its own directory.
func isPlainName(name string) bool {
	return name != "" && name != "." && name != ".." && !strings.ContainsAny(name, "/\x00")
}

// isInside reports whether a path is "." or leads down from it.
func isInside(path string) bool {
	return path == "." || !slices.ContainsFunc(strings.Split(path, "/"), func(name string) bool {
		return !isPlainName(name)
	})
}
