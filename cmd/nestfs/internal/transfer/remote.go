package transfer

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path"
	"strings"
	"syscall"
	"time"

	gonfs "github.com/willscott/go-nfs"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/redial"
	"github.com/nestfs/nestfs/nfsserver/nfsclient"
)

// maxTries bounds the repeats of a step that a server answers but does not do.
const maxTries = 10

var errNotExported = errors.New("the server exports no such path")

// A server is a session, as one job uses it.
type server struct {
	*redial.Session
	job *Job
}

// A remoteDir is a directory on a server.
type remoteDir struct {
	server
	handle nfsclient.Handle
}

// Remote returns the place at a path on a server. It follows no symbolic link.
func (j *Job) Remote(session *redial.Session, at string) (Place, error) {
	names := namesIn(path.Clean("/" + at))
	// A server may show nothing above an export, so this starts as far down as it can.
	for mounted := len(names); mounted >= 0; mounted-- {
		h, err := redial.Ask(session, func(c *nfsclient.Client) (nfsclient.Handle, error) {
			return c.Mount("/" + path.Join(names[:mounted]...))
		})
		if err != nil && !redial.IsRefusal(err) {
			return Place{}, err
		} else if err != nil {
			continue
		}
		top := remoteDir{server{session, j}, h}
		if e, err := top.stat("."); err != nil || !e.Mode.IsDir() {
			continue
		}
		switch rest := names[mounted:]; len(rest) {
		case 0:
			return Place{j, top, ".", names}, nil
		case 1:
			return Place{j, top, rest[0], names[:mounted]}, nil
		default:
			_, err := top.open(rest[0])
			return Place{}, failedAt(rest[0], cmp.Or(err, fs.ErrNotExist))
		}
	}
	return Place{}, errNotExported
}

var modeByType = map[gonfs.FileType]fs.FileMode{
	gonfs.FileTypeRegular: 0, gonfs.FileTypeDirectory: fs.ModeDir, gonfs.FileTypeLink: fs.ModeSymlink,
	gonfs.FileTypeFIFO: fs.ModeNamedPipe, gonfs.FileTypeSocket: fs.ModeSocket,
	gonfs.FileTypeBlock: fs.ModeDevice, gonfs.FileTypeCharacter: fs.ModeDevice | fs.ModeCharDevice,
}

func entryOf(a nfsclient.Attr) *Entry {
	e := &Entry{
		Mode: modeByType[a.Type] | fromUnixMode(a.FileMode), UID: a.UID, GID: a.GID,
		Mtime: a.Mtime, ctime: a.Ctime, major: a.SpecData[0], minor: a.SpecData[1], inode: a.Fileid,
	}
	if e.Mode.IsRegular() {
		e.Size = int64(min(a.Filesize, math.MaxInt64))
	}
	return e
}

func (remoteDir) close() {}

func (d remoteDir) lookup(name string) (h nfsclient.Handle, a nfsclient.Attr, err error) {
	err = d.Do(func(c *nfsclient.Client) (err error) {
		if name == "." {
			h = d.handle
			a, err = c.GetAttr(h)
		} else {
			h, a, err = c.Lookup(d.handle, name)
		}
		return err
	})
	return h, a, err
}

func (d remoteDir) stat(name string) (*Entry, error) {
	_, a, err := d.lookup(name)
	return entryOf(a), err
}

func (d remoteDir) open(name string) (dir, error) {
	h, a, err := d.lookup(name)
	if err == nil {
		err = checkIsDir(d, entryOf(a))
	}
	return remoteDir{d.server, h}, err
}

func (d remoteDir) mkdir(name string, perm fs.FileMode) (dir, error) {
	h, err := redial.Ask(d.Session, func(c *nfsclient.Client) (nfsclient.Handle, error) {
		return c.Mkdir(d.handle, name, nfsclient.Settings{Mode: new(unixMode(perm))})
	})
	return remoteDir{d.server, h}, err
}

func (d remoteDir) rmdir(name string) error {
	if _, err := d.open(name); err != nil {
		return err // version 4 would remove a file too
	}
	return d.Do(func(c *nfsclient.Client) error { return c.Rmdir(d.handle, name) })
}

func (d remoteDir) unlink(name string) error {
	return d.Do(func(c *nfsclient.Client) error { return c.Remove(d.handle, name) })
}

func (d remoteDir) update(name string, e *Entry) error {
	h, _, err := d.lookup(name)
	if err != nil {
		return err
	}
	return d.apply(h, e)
}

// private is how a file starts, until it has its own mode.
var private = nfsclient.Settings{Mode: new(uint32(0o600))}

func (d remoteDir) put(name string, e *Entry) error {
	temporary := temporaryName()
	h, err := d.create(temporary, func(c *nfsclient.Client) (nfsclient.Handle, error) {
		switch {
		case e.Mode.IsRegular():
			return c.Create(d.handle, temporary, private, true)
		case e.Mode&fs.ModeSymlink != 0:
			return c.Symlink(d.handle, temporary, e.Target)
		}
		return c.Mknod(d.handle, temporary, typeOf(e.Mode), e.major, e.minor, private)
	})
	switch {
	case e.Mode&fs.ModeDevice != 0 && (err == syscall.EPERM || err == syscall.EOPNOTSUPP):
		d.job.warn(e.Path, "device files are left out, as the volume does not allow them")
		return nil
	case err == nil && e.Mode.IsRegular():
		err = d.fill(h, e, func() error { return d.apply(h, e) })
	case err == nil:
		err = d.apply(h, e)
	}
	if err == nil {
		err = d.rename(h, temporary, name)
	}
	if err != nil {
		d.discard(temporary)
	}
	return err
}

// create makes a temporary name. Nobody else knows it, so if it exists, a reply to us was lost.
func (d remoteDir) create(
	temporary string, call func(*nfsclient.Client) (nfsclient.Handle, error),
) (nfsclient.Handle, error) {
	h, err := redial.Ask(d.Session, call)
	if err == syscall.EEXIST {
		h, _, err = d.lookup(temporary)
	}
	return h, err
}

// rename gives the file with a handle its own name.
func (d remoteDir) rename(h nfsclient.Handle, temporary, name string) error {
	err := d.Do(func(c *nfsclient.Client) error { return c.Rename(d.handle, temporary, d.handle, name) })
	if err == nil {
		return nil
	}
	switch now, a, _ := d.lookup(name); {
	case now == h:
		return nil // it was done, and the reply was lost
	case a.Type == gonfs.FileTypeDirectory:
		return directoryInTheWay.in(d)
	}
	return err
}

func (d remoteDir) mark(temporary string) error {
	_, err := d.create(temporary, func(c *nfsclient.Client) (nfsclient.Handle, error) {
		return c.Create(d.handle, temporary, private, true)
	})
	return err
}

func (d remoteDir) discard(temporary string) {
	if d.unlink(temporary) == nil {
		return
	}
	// A server that refuses all changes says so even of a name that does not exist.
	if _, err := d.stat(temporary); err != syscall.ENOENT && err != syscall.EACCES {
		d.job.warn(temporary, temporariesStay+" with nestfs rm")
	}
}

func typeOf(mode fs.FileMode) gonfs.FileType {
	for kind, bits := range modeByType {
		if bits == mode.Type() {
			return kind
		}
	}
	return 0
}

func (d remoteDir) link(name string, top dir, to string) error {
	file := top.(remoteDir)
	for part := range strings.SplitSeq(to, "/") {
		h, _, err := file.lookup(part)
		if err != nil {
			return fmt.Errorf("find %q, of which it is a hard link: %w", to, err)
		}
		file.handle = h
	}
	temporary := temporaryName()
	defer d.discard(temporary) // a rename between two names of one file leaves both
	h, err := d.create(temporary, func(c *nfsclient.Client) (nfsclient.Handle, error) {
		return file.handle, c.Link(file.handle, d.handle, temporary)
	})
	if err != nil {
		return err
	}
	return d.rename(h, temporary, name)
}

func (s server) set(h nfsclient.Handle, settings nfsclient.Settings) error {
	return s.Do(func(c *nfsclient.Client) error { return c.SetAttr(h, settings) })
}

func (d remoteDir) chmod(mode fs.FileMode) error {
	return d.set(d.handle, nfsclient.Settings{Mode: new(unixMode(mode))})
}

func (d remoteDir) setTime(mtime time.Time) error {
	return d.set(d.handle, nfsclient.Settings{Mtime: &mtime})
}

// finish has nothing to sync. NFS has a server store each change but a write before it answers.
func (d remoteDir) finish(e *Entry) error {
	if e == nil {
		return nil
	}
	return d.apply(d.handle, e)
}

// apply gives a file all of an entry's attributes that it can have.
func (s server) apply(h nfsclient.Handle, e *Entry) error {
	for name, value := range e.xattrs {
		err := s.Do(func(c *nfsclient.Client) error { return c.SetXattr(h, name, value) })
		if err == syscall.EOPNOTSUPP {
			s.job.warn(e.Path, "extended attributes are dropped, as the server or its disk has none")
		} else if err != nil {
			return fmt.Errorf("the attribute %s: %w", name, err)
		}
	}
	for _, name := range e.staleXattrs() {
		err := s.Do(func(c *nfsclient.Client) error { return c.RemoveXattr(h, name) })
		if err != nil && err != syscall.ENODATA {
			return fmt.Errorf("the attribute %s: %w", name, err)
		}
	}
	if err := s.setAttr(h, e); err != nil {
		return err
	}
	return s.job.checkTime(e, func() (*Entry, error) { return s.describe(h) })
}

func (s server) describe(h nfsclient.Handle) (*Entry, error) {
	a, err := redial.Ask(s.Session, func(c *nfsclient.Client) (nfsclient.Attr, error) { return c.GetAttr(h) })
	return entryOf(a), err
}

// setAttr sets the time, the mode and, where that is allowed, the owner.
func (s server) setAttr(h nfsclient.Handle, e *Entry) error {
	settings := nfsclient.Settings{UID: &e.UID, GID: &e.GID, Mtime: &e.Mtime}
	if e.Mode&fs.ModeSymlink == 0 {
		settings.Mode = new(unixMode(e.Mode))
	}
	if err := s.set(h, settings); err != syscall.EPERM {
		return err
	}
	mode, err := s.job.keepsOurOwner(e)
	if err != nil {
		return err
	}
	settings.UID, settings.GID = nil, nil
	if settings.Mode != nil {
		*settings.Mode = unixMode(mode)
	}
	return s.set(h, settings)
}
