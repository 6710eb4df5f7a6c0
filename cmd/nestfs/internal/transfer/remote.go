package transfer

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path"
	"strings"
	"syscall"
	"time"

	gonfs "github.com/willscott/go-nfs"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/session"
	"github.com/nestfs/nestfs/nfsserver/hardclient"
	"github.com/nestfs/nestfs/nfsserver/nfsclient"
)

// maxMounted bounds the names in one call to mount, as servers do.
const maxMounted = 32

var errNotExported = errors.New("the server exports no such path")

// A server is a session, as one job uses it.
type server struct {
	*session.Session
	job *Job
}

// A remoteDir is a directory on a server.
type remoteDir struct {
	server
	handle nfsclient.Handle
}

// Remote returns the place at a path on a server. It follows no symbolic link.
func (j *Job) Remote(s *session.Session, at string) (Place, error) {
	names := namesIn(path.Clean("/" + at))
	// A server may show nothing above an export, so this starts as far down as it can.
	for mounted := min(len(names), maxMounted); mounted >= 0; mounted-- {
		h, err := s.Mount("/" + path.Join(names[:mounted]...))
		if err != nil && !session.IsRefusal(err) {
			return Place{}, err
		} else if err != nil {
			continue
		}
		top := remoteDir{server{s, j}, h}
		if a, err := s.GetAttr(h); err == nil && a.Type == gonfs.FileTypeDirectory && !isAboveExports(a) {
			return placeBelow(Place{j, top, ".", names}, mounted)
		}
	}
	return Place{}, errNotExported
}

// isAboveExports knows the directories that nestfs makes up in version 4, as the way to its exports.
// They list nothing, so a copy of one would lack every file, and a sync would delete them.
func isAboveExports(a nfsclient.Attr) bool {
	return a.FSID == 0 && a.FileMode == 0o555 && a.Filesize == 0
}

// placeBelow follows the rest of a place's route, after so many names have led to its directory.
func placeBelow(p Place, reached int) (Place, error) {
	for i, name := range p.route[reached:] {
		next, err := p.dir.open(name)
		switch isLast := reached+i == len(p.route)-1; {
		case err == nil:
			p.dir = next
		case isLast:
			return Place{p.job, p.dir, name, p.route[:reached+i]}, nil
		default:
			if met, is := errors.AsType[obstacleError](err); is {
				err = errors.New(met.what + "; check the path") // it may be a source's, and no file to remove
			}
			return Place{}, failedAt(name, err)
		}
	}
	return p, nil
}

var modeByType = map[gonfs.FileType]fs.FileMode{
	gonfs.FileTypeRegular: 0, gonfs.FileTypeDirectory: fs.ModeDir, gonfs.FileTypeLink: fs.ModeSymlink,
	gonfs.FileTypeFIFO: fs.ModeNamedPipe, gonfs.FileTypeSocket: fs.ModeSocket,
	gonfs.FileTypeBlock: fs.ModeDevice, gonfs.FileTypeCharacter: fs.ModeDevice | fs.ModeCharDevice,
}

func (s server) entryOf(a nfsclient.Attr) *Entry {
	e := &Entry{
		Mode: modeByType[a.Type] | fromUnixMode(a.FileMode), UID: a.UID, GID: a.GID,
		Mtime: a.Mtime, ctime: a.Ctime, major: a.SpecData[0], minor: a.SpecData[1],
		id: fileID{s.Session, a.FSID, a.Fileid}, names: uint64(a.Nlink),
	}
	if e.Mode.IsRegular() {
		e.Size = int64(min(a.Filesize, math.MaxInt64))
	}
	return e
}

func (remoteDir) close() {}

func (d remoteDir) lookup(name string) (nfsclient.Handle, nfsclient.Attr, error) {
	if name == "." {
		a, err := d.GetAttr(d.handle)
		return d.handle, a, err
	}
	return d.Lookup(d.handle, name)
}

func (d remoteDir) stat(name string) (*Entry, error) {
	_, a, err := d.lookup(name)
	return d.entryOf(a), err
}

func (d remoteDir) open(name string) (dir, error) {
	h, a, err := d.lookup(name)
	if err == nil {
		err = checkIsDir(d, d.entryOf(a))
	}
	return remoteDir{d.server, h}, err
}

func (d remoteDir) mkdir(name string, perm fs.FileMode) (dir, error) {
	h, err := d.Mkdir(d.handle, name, nfsclient.Settings{Mode: new(unixMode(perm))})
	return remoteDir{d.server, h}, err
}

func (d remoteDir) rmdir(name string) error { return d.Rmdir(d.handle, name) }

func (d remoteDir) unlink(name string) error { return d.Remove(d.handle, name) }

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
	h, err := d.make(temporary, e)
	if err == errNoDevices {
		d.job.leaveOut(e, err)
		return nil
	}
	if err == nil {
		err = d.rename(h, temporary, name)
	}
	if err != nil {
		d.discard(temporary)
	}
	return err
}

var errNoDevices = errors.New("device files are left out, as the volume does not allow them")

// make makes a whole file, with its attributes.
func (d remoteDir) make(temporary string, e *Entry) (nfsclient.Handle, error) {
	if e.Mode.IsRegular() {
		return d.Create(d.handle, temporary, private, d.contentOf(e, func(h nfsclient.Handle) error {
			return d.apply(h, e)
		}))
	}
	kind, settings := hardclient.Kind{Type: typeOf(e.Mode), Target: e.Target, Major: e.major, Minor: e.minor}, private
	if kind.Type == gonfs.FileTypeLink {
		settings = nfsclient.Settings{}
	}
	h, err := d.Make(d.handle, temporary, kind, settings)
	if e.Mode&fs.ModeDevice != 0 && (err == syscall.EPERM || err == syscall.EOPNOTSUPP) {
		return h, errNoDevices
	} else if err != nil {
		return h, err
	}
	return h, d.apply(h, e)
}

// rename gives the file with a handle its own name.
func (d remoteDir) rename(h nfsclient.Handle, temporary, name string) error {
	err := d.Rename(h, d.handle, temporary, name)
	if err == nil {
		return nil
	}
	if _, a, _ := d.lookup(name); a.Type == gonfs.FileTypeDirectory {
		return directoryInTheWay.in(d)
	}
	return err
}

func (d remoteDir) mark(temporary string) error {
	empty := &Entry{content: inMemory{}}
	_, err := d.Create(d.handle, temporary, private, d.contentOf(empty, keepAttributes))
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
	if err := d.Link(file.handle, d.handle, temporary); err != nil {
		return err
	}
	return d.rename(file.handle, temporary, name)
}

func (d remoteDir) chmod(mode fs.FileMode) error {
	return d.SetAttr(d.handle, nfsclient.Settings{Mode: new(unixMode(mode))})
}

func (d remoteDir) setTime(mtime time.Time) error {
	return d.SetAttr(d.handle, nfsclient.Settings{Mtime: &mtime})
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
		err := s.SetXattr(h, name, value)
		if err == syscall.EOPNOTSUPP {
			s.job.warn(e.Path, "extended attributes are dropped, as the server or its disk has none")
		} else if err != nil {
			return fmt.Errorf("the attribute %s: %w", name, err)
		}
	}
	for _, name := range e.staleXattrs() {
		err := s.RemoveXattr(h, name)
		if err != nil && err != syscall.ENODATA {
			return fmt.Errorf("the attribute %s: %w", name, err)
		}
	}
	if err := s.setOwnerModeAndTime(h, e); err != nil {
		return err
	}
	return s.job.checkTime(e, func() (*Entry, error) { return s.describe(h) })
}

func (s server) describe(h nfsclient.Handle) (*Entry, error) {
	a, err := s.GetAttr(h)
	return s.entryOf(a), err
}

// setOwnerModeAndTime leaves out the owner where that is not allowed.
func (s server) setOwnerModeAndTime(h nfsclient.Handle, e *Entry) error {
	settings := nfsclient.Settings{UID: &e.UID, GID: &e.GID, Mtime: &e.Mtime}
	if e.Mode&fs.ModeSymlink == 0 {
		settings.Mode = new(unixMode(e.Mode))
	}
	if err := s.SetAttr(h, settings); err != syscall.EPERM {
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
	return s.SetAttr(h, settings)
}
