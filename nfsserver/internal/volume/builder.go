//go:build linux

package volume

import "golang.org/x/sys/unix"

// A builder makes one file. If the kernel would not make it right in one step,
// it is finished under stagingName. Its caller holds the namespace lock.
type builder struct {
	self     *identity
	dirFD    int
	dir      *Attr
	spec     *Spec
	settings Settings

	alteredAfterNaming bool // is a result of build
}

// build returns the new file, open.
func (b *builder) build(name string) (int, stat, error) {
	expected := b.expected()
	rest := b.lacking(&expected)
	if rest != (Settings{}) {
		return b.stage(name, rest)
	}
	fd, err := b.make(name)
	if err != nil {
		return -1, stat{}, err
	}
	st, altered, err := b.verify(fd)
	if err != nil {
		b.discard(fd, name)
		return -1, stat{}, err
	}
	b.alteredAfterNaming = altered
	return fd, st, nil
}

// discard closes and removes a file that could not be finished.
func (b *builder) discard(fd int, name string) {
	unix.Close(fd)
	b.remove(name)
}

func (b *builder) remove(name string) {
	flags := 0
	if b.spec.Type == unix.S_IFDIR {
		flags = unix.AT_REMOVEDIR
	}
	_ = unix.Unlinkat(b.dirFD, name, flags) // the caller reports the first failure
}

// expected returns the owner and mode that the kernel gives a new file.
func (b *builder) expected() Attr {
	a := Attr{Mode: b.settings.Mode.Value & 0o777 &^ b.self.umask, UID: b.self.UID, GID: b.self.GID}
	if b.dir.Mode&unix.S_ISGID != 0 {
		a.GID = b.dir.GID
		if b.spec.Type == unix.S_IFDIR {
			a.Mode |= unix.S_ISGID
		}
	}
	return a
}

// lacking returns the settings that a new file with a's owner and mode does not meet.
func (b *builder) lacking(a *Attr) Settings {
	s := b.settings
	rest := b.lackingAccess(a)
	rest.Size = s.Size
	if s.Atime.Set || s.Mtime.Set {
		rest.Atime, rest.Mtime = s.Atime, s.Mtime
	}
	return rest
}

func (b *builder) lackingAccess(a *Attr) (rest Settings) {
	s := b.settings
	if b.self.privileged && (a.UID != s.UID.Value || a.GID != s.GID.Value) {
		rest.UID, rest.GID = s.UID, s.GID
	}
	if s.Mode.Set && a.Mode&0o7777 != s.Mode.Value {
		rest.Mode = s.Mode
	}
	return rest
}

// stage makes the file, gives it the rest of its settings, and only then its name.
func (b *builder) stage(name string, rest Settings) (int, stat, error) {
	fd, err := b.make(stagingName)
	if err == unix.EEXIST && removeStaging(b.dirFD) {
		fd, err = b.make(stagingName)
	}
	if err != nil {
		return -1, stat{}, err
	}
	if rest.Size.Set {
		err = truncate(fd, rest.Size.Value)
	}
	if err == nil {
		err = apply(fd, rest)
	}
	if err == nil {
		_, _, err = b.verify(fd)
	}
	if err == nil {
		err = renameNoReplace(b.dirFD, stagingName, name)
	}
	if err != nil {
		b.discard(fd, stagingName)
		return -1, stat{}, err
	}
	st, err := statAt(fd, "") // the rename has changed its ctime
	if err != nil {
		b.discard(fd, name)
		return -1, stat{}, err
	}
	return fd, st, nil
}

// verify describes the new file. A default ACL or a mount option can make the
// kernel do other than expected, and that is put right.
func (b *builder) verify(fd int) (_ stat, altered bool, _ error) {
	st, err := statAt(fd, "")
	if err != nil {
		return stat{}, false, err
	}
	rest := b.lackingAccess(&st.Attr)
	if rest == (Settings{}) {
		return st, false, nil
	}
	rest.Mode = b.settings.Mode // a chown clears setuid
	if err := apply(fd, rest); err != nil {
		return stat{}, false, err
	}
	st, err = statAt(fd, "")
	return st, true, err
}

// make leaves nothing if it fails.
func (b *builder) make(name string) (fd int, err error) {
	mode := b.settings.Mode.Value & 0o777
	switch b.spec.Type {
	case unix.S_IFREG:
		return unix.Openat(b.dirFD, name, unix.O_CREAT|unix.O_EXCL|unix.O_RDWR|unix.O_CLOEXEC, mode)
	case unix.S_IFDIR:
		err = unix.Mkdirat(b.dirFD, name, mode)
	case unix.S_IFLNK:
		err = unix.Symlinkat(b.spec.Target, b.dirFD, name)
	default:
		err = unix.Mknodat(b.dirFD, name, b.spec.Type|mode, int(unix.Mkdev(b.spec.Major, b.spec.Minor)))
	}
	if err != nil {
		return -1, err
	}
	fd, err = openPath(b.dirFD, name)
	if err != nil {
		b.remove(name)
	}
	return fd, err
}

func renameNoReplace(dirFD int, from, to string) error {
	err := unix.Renameat2(dirFD, from, dirFD, to, unix.RENAME_NOREPLACE)
	if err == unix.EINVAL || err == unix.ENOSYS {
		// The flag is not supported, but the name was free under our lock.
		return unix.Renameat(dirFD, from, dirFD, to)
	}
	return err
}
