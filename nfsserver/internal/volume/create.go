//go:build linux

package volume

import (
	"math"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

// The largest device numbers that Linux has.
const maxMajor, maxMinor = 1<<12 - 1, 1<<20 - 1

// A Spec describes a file to create.
type Spec struct {
	Type         uint32 // one of the S_IF constants
	Settings     inode.Settings
	Target       string // of a symlink
	Major, Minor uint32 // of a device
	// Reuse accepts a regular file that exists already, and sets only its size.
	Reuse bool
	// Token marks a regular file, in its times, so that the same request can
	// be repeated even after a restart (RFC 1813 section 3.3.8).
	Token inode.Option[uint64]
}

// tokenTimes leaves out the top bits, which some file systems cannot store.
func tokenTimes(token uint64) (atime, mtime inode.Time) {
	return inode.Time{Sec: int64(token & 0x7fffffff)}, inode.Time{Sec: int64(token >> 32 & 0x7fffffff)}
}

// accepts reports whether a file that exists already will do.
func (s *Spec) accepts(a *inode.Attr) bool {
	atime, mtime := tokenTimes(s.Token.Value)
	repeated := s.Token.Set && a.Size == 0 && a.Atime.Sec == atime.Sec && a.Mtime.Sec == mtime.Sec
	return a.IsRegular() && (s.Reuse || repeated)
}

// Create makes a file of any type. It returns the directory's attributes too.
func (c Call) Create(dir inode.Ref, name string, spec Spec) (inode.Entry, inode.Change, error) {
	ch, err := c.change(plan{dir: inode.Some(dir)}, func(ch *change) error { return ch.create(name, &spec) })
	if err != nil {
		return inode.Entry{}, ch.dir.Change, err
	}
	entry := inode.Entry{Ref: ch.target.ref, Attr: ch.target.After}
	if ch.repeated || ch.dir.Added != "" || !spec.Settings.Size.Set {
		return entry, ch.dir.Change, nil
	}
	// A file's lock comes before the namespace's, so an old file's size is a change of its own.
	resized, err := c.SetAttr(entry.Ref, inode.Settings{Size: spec.Settings.Size}, nil)
	switch {
	case err == unix.ESTALE || err == nil && !resized.After.Known():
		// It has been removed since, so nobody can tell that it was not resized first.
		entry.Attr.Size = spec.Settings.Size.Value
	case err != nil:
		return inode.Entry{}, ch.dir.Change, err
	default:
		entry.Attr = resized.After
	}
	return entry, ch.dir.Change, nil
}

// create makes the target a new file, or an old one that spec accepts.
func (ch *change) create(name string, spec *Spec) error {
	v, dir := ch.volume, &ch.dir
	if err := ch.caller.checkDir(&dir.Before, MayExec); err != nil {
		return err
	}
	if err := v.checkNewName(dir.Node, name); err != nil {
		return err
	}
	n, st, err := v.tree.ObserveLocked(dir.File, name)
	switch {
	case err == unix.ENOENT:
		return ch.createNew(name, spec)
	case err != nil:
		return err
	case !spec.accepts(&st.Attr):
		return unix.EEXIST
	default:
		ch.target.ref, ch.target.After = n.Ref(), v.tree.ShownAttr(&st)
		ch.target.File, err = v.tree.OpenChild(dir.File, name, n)
		if err == nil {
			ch.target.failedBefore = ch.target.SyncsFailed.Load()
		}
		return err
	}
}

func (ch *change) createNew(name string, spec *Spec) error {
	v, dir := ch.volume, &ch.dir
	if err := ch.caller.checkDir(&dir.Before, MayWrite); err != nil {
		return err
	}
	if err := ch.checkSpec(spec); err != nil {
		return err
	}
	s, err := ch.initialSettings(&dir.Before, spec)
	if err != nil {
		return err
	}
	charge := v.tree.Traits.Charge(&inode.Attr{Mode: spec.Type, Size: s.Size.Value}, disk.Extras{})
	if err := ch.reserve(charge); err != nil {
		return err
	}
	ch.captures.SaveName(dir.File, name, nil)
	dir.modified = true
	b := builder{self: &v.pool.self, dirFD: dir.FD, dir: &dir.Before, spec: spec, settings: s}
	ch.intend(intent{kind: nameAppears, file: dir.ref, name: name})
	fd, st, err := b.build(name)
	if err != nil {
		return v.pool.descriptors.FreeIfExhausted(err)
	}
	ch.alteredAfterNaming = b.alteredAfterNaming
	if err := ch.created(name, fd, &st); err != nil {
		b.discard(fd, name)
		return err
	}
	return nil
}

func (c Call) checkSpec(spec *Spec) error {
	switch spec.Type {
	case unix.S_IFCHR, unix.S_IFBLK:
		if !c.volume.devices.Load() || !c.caller.super {
			return unix.EPERM
		}
		if spec.Major > maxMajor || spec.Minor > maxMinor {
			return unix.EINVAL
		}
	case unix.S_IFLNK:
		if spec.Target == "" || strings.IndexByte(spec.Target, 0) >= 0 {
			return unix.EINVAL
		}
	case unix.S_IFREG:
		if spec.Settings.Size.Value > math.MaxInt64 {
			return unix.EFBIG
		}
	}
	return nil
}

// initialSettings works out a new file's owner, mode, times and size.
func (c Call) initialSettings(dir *inode.Attr, spec *Spec) (inode.Settings, error) {
	s := spec.Settings
	s.Size = inode.Option[uint64]{}
	if spec.Token.Set {
		atime, mtime := tokenTimes(spec.Token.Value)
		s.Atime, s.Mtime = inode.Some(atime), inode.Some(mtime)
	}
	if !s.Mode.Set && spec.Type == unix.S_IFDIR {
		s.Mode = inode.Some[uint32](0o700)
	} else if !s.Mode.Set {
		s.Mode = inode.Some[uint32](0o600)
	}
	born := inode.Attr{Mode: spec.Type, UID: c.caller.UID, GID: c.caller.GID}
	inherits := dir.Mode&unix.S_ISGID != 0
	if inherits {
		born.GID = dir.GID
	}
	s, err := c.permit(&born, s)
	if inherits && spec.Type == unix.S_IFDIR {
		s.Mode.Value |= unix.S_ISGID
	}
	if !s.UID.Set {
		s.UID = inode.Some(born.UID)
	}
	if !s.GID.Set {
		s.GID = inode.Some(born.GID)
	}
	if size := spec.Settings.Size; spec.Type == unix.S_IFREG && size.Value > 0 {
		s.Size = size
	}
	return s, err
}
