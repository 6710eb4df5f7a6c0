//go:build linux

package volume

import (
	"strings"

	"golang.org/x/sys/unix"
)

// A Spec describes a file to create.
type Spec struct {
	Type     uint32 // one of the S_IF constants
	Settings Settings
	Target   string // of a symlink
	// Reuse accepts a regular file that exists already, and sets only its size.
	Reuse bool
	// Token marks a regular file, in its times, so that the same request can
	// be repeated even after a restart (RFC 1813 section 3.3.8).
	Token Option[uint64]
}

// tokenTimes leaves out the top bits, which some file systems cannot store.
func tokenTimes(token uint64) (atime, mtime Time) {
	return Time{Sec: int64(token & 0x7fffffff)}, Time{Sec: int64(token >> 32 & 0x7fffffff)}
}

// Create makes a file of any type but a device.
func (v *Volume) Create(cred Cred, ref Ref, name string, spec Spec) (Entry, Change, error) {
	dir, err := v.openDir(ref)
	if err != nil {
		return Entry{}, Change{}, err
	}
	defer dir.release()
	c := v.caller(cred)
	var e edit
	v.namespace.Lock()
	f, entry, err := v.create(c, &e, dir, name, spec)
	v.namespace.Unlock()
	if err != nil {
		return Entry{}, e.Change, err
	}
	if f == nil {
		if f, err = v.acquire(entry.Ref); err != nil {
			return Entry{}, e.Change, err
		}
	}
	defer f.release()
	if size := spec.Settings.Size; size.Set && spec.Type == unix.S_IFREG && (e.added == "" || size.Value > 0) {
		change, err := v.setAttr(c, f, Settings{Size: size}, nil)
		if err != nil {
			return Entry{}, e.Change, err
		}
		entry.Attr = change.After
	}
	return entry, e.Change, v.syncIfStrict(f, dir)
}

// create returns no open file if it found an old one that serves.
func (v *Volume) create(c caller, e *edit, dir *file, name string, spec Spec) (*file, Entry, error) {
	denied := e.begin(c, dir)
	if denied != nil && (denied != unix.EACCES || c.granted(&e.before.Attr)&MayExec == 0) {
		return nil, Entry{}, denied
	}
	if err := v.checkNewName(dir.node, name); err != nil {
		return nil, Entry{}, err
	}
	if n, st, err := v.observe(dir, name); err == nil {
		atime, mtime := tokenTimes(spec.Token.Value)
		repeated := spec.Token.Set && st.Size == 0 && st.Atime.Sec == atime.Sec && st.Mtime.Sec == mtime.Sec
		if !st.isRegular() || !spec.Reuse && !repeated {
			return nil, Entry{}, unix.EEXIST
		}
		return nil, Entry{n.ref(), v.public(&st)}, nil
	} else if err != unix.ENOENT {
		return nil, Entry{}, err
	} else if denied != nil {
		return nil, Entry{}, denied
	}
	s, err := v.initialSettings(c, &e.before.Attr, spec)
	if err != nil {
		return nil, Entry{}, err
	}
	if err := v.reserve(BlockSize); err != nil {
		return nil, Entry{}, err
	}
	defer v.settle(BlockSize, nil, nil)
	defer e.end()

	fd, st, err := v.build(dir.fd, &e.before.Attr, name, spec, s)
	if err != nil {
		return nil, Entry{}, v.pool.shed(err)
	}
	e.added = name
	var n *node
	gen, err := v.generation(fd, "", &st)
	if err == nil {
		n, err = v.record(link{dir.node, name}, &st, gen)
	}
	if err != nil {
		unix.Close(fd)
		return nil, Entry{}, err
	}
	return v.pool.insert(v, n, fd, st.isRegular()), Entry{n.ref(), v.public(&st)}, nil
}

// initialSettings works out a new file's owner, mode and times.
func (v *Volume) initialSettings(c caller, dir *Attr, spec Spec) (Settings, error) {
	s := spec.Settings
	s.Size.Set = false
	switch spec.Type {
	case unix.S_IFCHR, unix.S_IFBLK:
		return s, unix.EPERM
	case unix.S_IFLNK:
		if spec.Target == "" || strings.IndexByte(spec.Target, 0) >= 0 {
			return s, unix.EINVAL
		}
	}
	if spec.Token.Set {
		atime, mtime := tokenTimes(spec.Token.Value)
		s.Atime, s.Mtime = Some(atime), Some(mtime)
	}
	if !s.Mode.Set {
		if s.Mode = Some[uint32](0o600); spec.Type == unix.S_IFDIR {
			s.Mode.Value = 0o700
		}
	}
	born := Attr{Mode: spec.Type, UID: c.UID, GID: c.GID}
	inherits := dir.Mode&unix.S_ISGID != 0
	if inherits {
		born.GID = dir.GID
	}
	s, err := v.permit(c, &born, s)
	if inherits && spec.Type == unix.S_IFDIR {
		s.Mode.Value |= unix.S_ISGID
	}
	if !s.UID.Set {
		s.UID = Some(born.UID)
	}
	if !s.GID.Set {
		s.GID = Some(born.GID)
	}
	return s, err
}

// build makes the file and returns it open. If the kernel would not make it
// right in one step, it is finished under stagingName.
func (v *Volume) build(dirFD int, dir *Attr, name string, spec Spec, s Settings) (int, stat, error) {
	self := &v.pool.self
	natural := Attr{Mode: s.Mode.Value & 0o777 &^ self.umask, UID: self.UID, GID: self.GID}
	if dir.Mode&unix.S_ISGID != 0 {
		if natural.GID = dir.GID; spec.Type == unix.S_IFDIR {
			natural.Mode |= unix.S_ISGID
		}
	}
	first := name
	if v.lacking(&natural, s) != (Settings{}) {
		first = stagingName
	}
	fd, err := makeFile(dirFD, first, spec, s.Mode.Value&0o777)
	if err == unix.EEXIST && first == stagingName && removeStaging(dirFD) {
		fd, err = makeFile(dirFD, first, spec, s.Mode.Value&0o777)
	}
	if err != nil {
		return -1, stat{}, err
	}
	st, err := statAt(fd, "")
	if rest := v.lacking(&st.Attr, s); err == nil && (rest != Settings{} || first != name) {
		if err = apply(fd, rest); err == nil && first != name {
			err = renameNoReplace(dirFD, first, name)
		}
		if err == nil {
			st, err = statAt(fd, "")
		}
	}
	if err != nil {
		unix.Close(fd)
		removeStaging(dirFD)
		return -1, stat{}, err
	}
	return fd, st, nil
}

// lacking returns the part of s that a does not meet yet.
func (v *Volume) lacking(a *Attr, s Settings) (rest Settings) {
	if v.pool.self.privileged && (a.UID != s.UID.Value || a.GID != s.GID.Value) {
		rest.UID, rest.GID = s.UID, s.GID
	}
	if s.Mode.Set && a.Mode&0o7777 != s.Mode.Value {
		rest.Mode = s.Mode
	}
	if s.Atime.Set || s.Mtime.Set {
		rest.Atime, rest.Mtime = s.Atime, s.Mtime
	}
	return rest
}

func makeFile(dirFD int, name string, spec Spec, mode uint32) (fd int, err error) {
	switch spec.Type {
	case unix.S_IFREG:
		return unix.Openat(dirFD, name, unix.O_CREAT|unix.O_EXCL|unix.O_RDWR|unix.O_CLOEXEC, mode)
	case unix.S_IFDIR:
		err = unix.Mkdirat(dirFD, name, mode)
	case unix.S_IFLNK:
		err = unix.Symlinkat(spec.Target, dirFD, name)
	default:
		err = unix.Mknodat(dirFD, name, spec.Type|mode, 0)
	}
	if err != nil {
		return -1, err
	}
	return unix.Openat(dirFD, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
}

func renameNoReplace(dirFD int, from, to string) error {
	err := unix.Renameat2(dirFD, from, dirFD, to, unix.RENAME_NOREPLACE)
	if err == unix.EINVAL || err == unix.ENOSYS {
		// The flag is not supported, but the name was free under our lock.
		return unix.Renameat(dirFD, from, dirFD, to)
	}
	return err
}

// Link gives a file a further name. It returns the file's attributes.
func (v *Volume) Link(cred Cred, ref, dirRef Ref, name string) (Attr, Change, error) {
	dir, err := v.openDir(dirRef)
	if err != nil {
		return Attr{}, Change{}, err
	}
	defer dir.release()
	f, err := v.acquire(ref)
	if err != nil {
		return Attr{}, Change{}, err
	}
	defer f.release()
	var e edit
	if err = v.link(v.caller(cred), &e, f, dir, name); err == nil {
		err = v.syncIfStrict(f, dir)
	}
	return f.attr(), e.Change, err
}

func (v *Volume) link(c caller, e *edit, f, dir *file, name string) error {
	v.namespace.Lock()
	defer v.namespace.Unlock()
	if err := e.begin(c, dir); err != nil {
		return err
	}
	if err := v.checkNewName(dir.node, name); err != nil {
		return err
	}
	v.mu.Lock()
	crowded := v.space.limit > 0 && v.index.aliasCount >= v.space.limit/aliasCost
	v.mu.Unlock()
	if crowded {
		return unix.ENOSPC
	}
	if err := unix.Linkat(unix.AT_FDCWD, procPath(f.fd), dir.fd, name, unix.AT_SYMLINK_FOLLOW); err != nil {
		return err
	}
	v.mu.Lock()
	if v.index.holds(f.node) {
		v.index.addLink(f.node, link{dir.node, name}, false)
	}
	v.mu.Unlock()
	v.changes.touch(f.node.ino)
	e.added = name
	e.end()
	return nil
}
