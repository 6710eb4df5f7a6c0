//go:build linux

package volume

import (
	"cmp"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/descriptors"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/index"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/ledger"
)

// checkNewName checks a name that is about to be given to a file.
func (v *Volume) checkNewName(dir *index.Node, name string) error {
	if inode.IsDot(name) {
		return unix.EEXIST
	}
	if v.tree.Reserved(dir, name) {
		return unix.EACCES
	}
	return inode.CheckName(name)
}

// Lookup finds a name in a directory. It returns the directory's attributes too.
func (c Call) Lookup(ref inode.Ref, name string) (inode.Entry, inode.Attr, error) {
	dir, attr, err := c.openAndStat(ref)
	if err != nil {
		return inode.Entry{}, inode.Attr{}, err
	}
	defer dir.Release()
	if err := c.caller.checkDir(&attr, MayExec); err != nil {
		return inode.Entry{}, attr, err
	}
	entry, err := c.lookup(dir, name)
	return entry, attr, err
}

func (c Call) lookup(dir *descriptors.File, name string) (inode.Entry, error) {
	if err := inode.CheckName(name); err != nil {
		return inode.Entry{}, err
	}
	if !inode.IsDot(name) {
		return c.volume.tree.Child(dir, name)
	}
	ref, _ := c.volume.tree.Dot(dir.Node, name)
	attr, err := c.Stat(ref)
	return inode.Entry{Ref: ref, Attr: attr}, err
}

// FindDir returns the directory at a path from the root, following no symlink.
// Mounting is an administrator's act, so no permission is checked.
func (c Call) FindDir(path []string) (inode.Ref, error) {
	ref := inode.Root
	for _, name := range path {
		dir, err := c.volume.tree.Open(ref, c.patience)
		if err != nil {
			return inode.Root, err
		}
		entry, err := c.lookup(dir, name)
		dir.Release()
		if err != nil {
			return inode.Root, err
		}
		if !entry.Attr.IsDir() {
			return inode.Root, unix.ENOTDIR
		}
		ref = entry.Ref
	}
	return ref, nil
}

// MaxLinks is what callers are told of a file's names. It is ext4's limit, the
// lowest among the usual file systems.
const MaxLinks = 65000

// aliasCost bounds the further names of hard-linked files, which take memory in the index.
const aliasCost = 256

// Link gives a file a further name. It returns the file's attributes, and the directory's.
func (c Call) Link(ref, dir inode.Ref, name string) (inode.Attr, inode.Change, error) {
	p := plan{target: inode.Some(ref), dir: inode.Some(dir)}
	ch, err := c.change(p, func(ch *change) error { return ch.link(name) })
	return ch.target.After, ch.dir.Change, err
}

func (ch *change) link(name string) error {
	v := ch.volume
	if err := ch.caller.checkDir(&ch.dir.Before, MayWrite|MayExec); err != nil {
		return err
	}
	if err := v.checkNewName(ch.dir.Node, name); err != nil {
		return err
	}
	if limit := v.Usage().Limit; limit > 0 && v.tree.Index.AliasCount() >= limit/aliasCost {
		return ledger.ErrOverLimit
	}
	if err := ch.reserve(0); err != nil { // the directory may grow
		return err
	}
	if _, err := disk.StatAt(ch.dir.FD, name); err != unix.ENOENT {
		return cmp.Or(err, error(unix.EEXIST))
	}
	ch.captures.SaveName(ch.dir.File, name, nil)
	ch.intend(intent{kind: nameAppears, file: ch.dir.ref, name: name})
	err := unix.Linkat(unix.AT_FDCWD, disk.ProcPath(ch.target.FD), ch.dir.FD, name, unix.AT_SYMLINK_FOLLOW)
	if err == nil {
		ch.linked(name)
	}
	return err
}

// Rename moves a name, replacing what the new one led to.
func (c Call) Rename(dir inode.Ref, name string, toDir inode.Ref, toName string) (from, to inode.Change, err error) {
	p := plan{dir: inode.Some(dir), toDir: inode.Some(toDir)}
	ch, err := c.change(p, func(ch *change) error { return ch.rename(name, toName) })
	return ch.dir.Change, ch.toDir.Change, err
}

func (ch *change) rename(fromName, toName string) error {
	from, to := &ch.dir, ch.toDir
	for _, dir := range [...]*edit{from, to} {
		if err := ch.caller.checkDir(&dir.Before, MayWrite|MayExec); err != nil {
			return err
		}
	}
	n, st, err := ch.inspect(from, fromName)
	if err != nil {
		return err
	}
	if ch.volume.tree.Reserved(to.Node, toName) {
		return unix.EACCES
	}
	if err := ch.findVictim(to, toName); err != nil && err != unix.ENOENT {
		return err
	}
	replaces := ch.victim.file != nil
	if replaces && ch.victim.file.Node == n {
		return nil // POSIX: two names of one file both stay
	}
	if from != to && n.Dir && ch.caller.granted(&st.Attr)&MayWrite == 0 {
		return unix.EACCES // its ".." would change
	}
	// The other directory may grow. A rename within one is never refused, since
	// that is how a client removes a file that is open.
	if from != to && !replaces {
		if err := ch.reserve(0); err != nil {
			return err
		}
	}
	ch.captures.SaveName(from.File, fromName, n)
	if !replaces {
		ch.captures.SaveName(to.File, toName, nil)
	}
	ch.intend(intent{kind: nameGoes, file: from.ref, name: fromName})
	err = ch.takeName(to, func() error { return unix.Renameat(from.FD, fromName, to.FD, toName) })
	if err != nil {
		return err
	}
	ch.moved(n, fromName, toName)
	return nil
}
