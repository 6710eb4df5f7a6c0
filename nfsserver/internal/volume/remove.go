//go:build linux

package volume

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/descriptors"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/index"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/tree"
)

const (
	// birthTick is longer than the clock tick to which older kernels round a time of birth.
	birthTick = 20 * time.Millisecond
	// Whoever deletes a file of over largeFile bytes may be waiting for its space.
	largeFile = 1 << 20
)

// A victim is a file that is about to lose a name. It is held open, so that
// the slow part of deleting it comes after the namespace lock is released.
type victim struct {
	file *descriptors.File // nil if there is none
	name string
	stat disk.Stat
}

// Remove removes a name: a directory's if isDir is set, and otherwise any other.
func (c Call) Remove(dir inode.Ref, name string, isDir bool) (inode.Change, error) {
	ch, err := c.change(plan{dir: inode.Some(dir)}, func(ch *change) error { return ch.remove(name, isDir) })
	return ch.dir.Change, err
}

func (ch *change) remove(name string, isDir bool) error {
	if err := ch.caller.checkDir(&ch.dir.Before, MayWrite|MayExec); err != nil {
		return err
	}
	if err := ch.findVictim(&ch.dir, name); err != nil {
		return err
	}
	flags := 0
	if isDir {
		flags = unix.AT_REMOVEDIR
	}
	ch.intend(intent{kind: nameGoes, file: ch.dir.ref, name: name})
	return ch.takeName(&ch.dir, func() error { return unix.Unlinkat(ch.dir.FD, name, flags) })
}

// inspect checks that the caller may take a name out of a directory.
func (ch *change) inspect(dir *edit, name string) (*index.Node, disk.Stat, error) {
	if inode.IsDot(name) {
		return nil, disk.Stat{}, unix.EINVAL
	}
	if err := inode.CheckName(name); err != nil {
		return nil, disk.Stat{}, err
	}
	n, st, err := ch.volume.tree.ObserveLocked(dir.File, name)
	if err == nil {
		err = ch.caller.checkSticky(&dir.Before, &st.Attr)
	}
	return n, st, err
}

func (ch *change) findVictim(dir *edit, name string) error {
	n, st, err := ch.inspect(dir, name)
	if err != nil {
		return err
	}
	f, err := ch.volume.tree.OpenChild(dir.File, name, n)
	ch.victim = victim{f, name, st}
	return err
}

// takeName runs a system call that takes a name in dir from the victim, if there is one.
func (ch *change) takeName(dir *edit, call func() error) error {
	if ch.victim.file == nil {
		return call()
	}
	victim, n := &ch.victim, ch.victim.file.Node
	ch.captures.SaveName(dir.File, victim.name, n)
	ch.captures.SaveVictim(victim.file, &victim.stat.Attr, ch.patience)
	err := call()
	if err == unix.EEXIST {
		err = unix.ENOTEMPTY // POSIX allows either
	}
	if err == unix.ENOTEMPTY && tree.RemoveStaging(victim.file.FD) {
		return ch.takeName(dir, call)
	}
	if err != nil {
		ch.captures.SpareVictim(n.Ref())
		return err
	}
	dir.modified, dir.Removed = true, victim.name
	ch.volume.tree.Unlinked(n, dir.Node.Link(victim.name), n.Dir || victim.stat.Nlink <= 1)
	return nil
}

func (ch *change) releaseVictim() {
	v, f, st := ch.volume, ch.victim.file, &ch.victim.stat
	switch {
	case f == nil:
	case v.tree.Source == disk.FromBirth && v.pool.clock.Since(st.Birth.Time()).Abs() < birthTick:
		// Keep a young file's inode number from a successor with the same birth.
		time.AfterFunc(birthTick, f.Release)
	case st.Used > largeFile:
		ch.patience.WillWait()
		f.Release()
	case st.Used == 0:
		f.Release()
	default:
		v.pool.descriptors.ReleaseInBackground(f)
	}
}
