//go:build linux

package volume

import (
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/tree"
)

// A builder makes one file. If the kernel would not make it right in one step,
// it is finished under tree.StagingName. Its caller holds the namespace lock.
type builder struct {
	self     *identity
	dirFD    int
	dir      *inode.Attr
	spec     *Spec
	settings inode.Settings

	alteredAfterNaming bool // is a result of build
}

// build returns the new file, open.
func (b *builder) build(name string) (int, disk.Stat, error) {
	expected := b.expected()
	rest := b.lacking(&expected)
	if rest != (inode.Settings{}) {
		return b.stage(name, rest)
	}
	fd, err := b.make(name)
	if err != nil {
		return -1, disk.Stat{}, err
	}
	st, altered, err := b.verify(fd)
	if err != nil {
		b.discard(fd, name)
		return -1, disk.Stat{}, err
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
func (b *builder) expected() inode.Attr {
	a := inode.Attr{Mode: b.settings.Mode.Value & 0o777 &^ b.self.umask, UID: b.self.UID, GID: b.self.GID}
	if b.dir.Mode&unix.S_ISGID != 0 {
		a.GID = b.dir.GID
		if b.spec.Type == unix.S_IFDIR {
			a.Mode |= unix.S_ISGID
		}
	}
	return a
}

// lacking returns the settings that a new file with a's owner and mode does not meet.
func (b *builder) lacking(a *inode.Attr) inode.Settings {
	s := b.settings
	rest := b.lackingAccess(a)
	rest.Size = s.Size
	if s.Atime.Set || s.Mtime.Set {
		rest.Atime, rest.Mtime = s.Atime, s.Mtime
	}
	return rest
}

func (b *builder) lackingAccess(a *inode.Attr) (rest inode.Settings) {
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
func (b *builder) stage(name string, rest inode.Settings) (int, disk.Stat, error) {
	fd, err := b.make(tree.StagingName)
	if err == unix.EEXIST && tree.RemoveStaging(b.dirFD) {
		fd, err = b.make(tree.StagingName)
	}
	if err != nil {
		return -1, disk.Stat{}, err
	}
	if rest.Size.Set {
		err = disk.Truncate(fd, rest.Size.Value)
	}
	if err == nil {
		err = disk.Apply(fd, rest)
	}
	if err == nil {
		_, _, err = b.verify(fd)
	}
	if err == nil {
		err = renameNoReplace(b.dirFD, tree.StagingName, name)
	}
	if err != nil {
		b.discard(fd, tree.StagingName)
		return -1, disk.Stat{}, err
	}
	st, err := disk.StatAt(fd, "") // the rename has changed its ctime
	if err != nil {
		b.discard(fd, name)
		return -1, disk.Stat{}, err
	}
	return fd, st, nil
}

// verify describes the new file. A default ACL or a mount option can make the
// kernel do other than expected, and that is put right.
func (b *builder) verify(fd int) (_ disk.Stat, altered bool, _ error) {
	st, err := disk.StatAt(fd, "")
	if err != nil {
		return disk.Stat{}, false, err
	}
	rest := b.lackingAccess(&st.Attr)
	if rest == (inode.Settings{}) {
		return st, false, nil
	}
	rest.Mode = b.settings.Mode // a chown clears setuid
	if err := disk.Apply(fd, rest); err != nil {
		return disk.Stat{}, false, err
	}
	st, err = disk.StatAt(fd, "")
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
	fd, err = disk.OpenPath(b.dirFD, name)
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
