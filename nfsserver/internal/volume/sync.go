//go:build linux

package volume

import (
	"cmp"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/descriptors"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/index"
)

// earlyWriteback is the size from which a write is sent on to the disk at once,
// so that the commit finds little left to do.
const earlyWriteback = 128 << 10

// syncs reports whether the change is on disk before it returns.
func (ch *change) syncs() bool { return !ch.unstable && ch.volume.durability != None }

// holdDisk gets a descriptor by which the change can be synced, whatever else
// runs out. It comes first, as a caller who is told to try again must find nothing done.
func (ch *change) holdDisk() (err error) {
	for e := range ch.edits {
		if !e.canSync() {
			continue
		}
		ch.disk, err = e.ForReading()
		if err == nil || err == unix.EAGAIN {
			return err
		}
	}
	ch.disk, err = ch.volume.openDisk()
	ch.ownsDisk = err == nil
	return err
}

// openDisk returns a new descriptor on the volume's file system.
func (v *Volume) openDisk() (int, error) {
	fd, err := unix.Open(v.tree.Dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	return fd, v.pool.descriptors.FreeIfExhausted(err)
}

// syncDisk syncs the volume's whole file system. Without a journal, ext4 writes its
// last blocks after it has flushed the drive's cache, so it is asked a second time.
func (v *Volume) syncDisk(fd int) error {
	err := v.pool.kernel.Syncfs(fd)
	if err == nil && !v.tree.Traits.OrderedLog {
		err = v.pool.kernel.Syncfs(fd)
	}
	return err
}

// canSync is false for a symlink, a FIFO, a socket or a device, none of which can be opened for that.
func (e *edit) canSync() bool { return e.Node.Dir || e.Before.IsRegular() || e.After.IsRegular() }

// needsSync reports whether the change has altered anything, or rests on
// something that has yet to be synced. Its locks are held.
func (ch *change) needsSync() bool {
	for e := range ch.edits {
		altered := e.modified && (!e.attrsOnly || !sameButForCtime(e.Before, e.After))
		if altered || e.SyncsOwed.Load() > 0 || ch.lockedTarget && e.IsDirty() {
			return true
		}
	}
	return false
}

func sameButForCtime(a, b inode.Attr) bool {
	a.Ctime, a.Version = b.Ctime, b.Version
	return a == b
}

// owe counts a sync that the change's files are waiting for, or have had.
func (ch *change) owe(step int32) {
	for e := range ch.edits {
		e.SyncsOwed.Add(step)
	}
}

// makeDurable puts the change on the disk. No lock is held.
func (ch *change) makeDurable() error {
	ch.patience.WillWait()
	err := ch.syncEdits()
	// Only opening gives these, and it is too late to try again.
	if err == unix.EAGAIN || err == unix.EACCES {
		err = ch.volume.syncDisk(ch.disk)
	}
	for e := range ch.edits {
		// Another caller's sync may have met, and used up, this change's failure.
		if e.SyncsFailed.Load() != e.failedBefore {
			err = cmp.Or(err, error(unix.EIO))
		}
	}
	if err == nil || err == unix.ENOSPC || err == unix.EDQUOT {
		return err
	}
	return unix.EIO // a client would take some others for "try again"
}

// startWriteback hastens a large write that is not synced yet.
func (ch *change) startWriteback() {
	if w := ch.written; w.Length >= earlyWriteback && ch.volume.durability != None {
		ch.target.StartWriteback(w)
	}
}

// syncEdits makes the fewest syncs that store the change on this file system.
func (ch *change) syncEdits() error {
	t, target := &ch.volume.tree.Traits, &ch.target
	hasDir, hasTarget := ch.dir.File != nil, target.File != nil && !target.deleted
	switch {
	case t.OrderedLog && hasDir && !ch.alteredAfterNaming:
		return ch.toDir.Sync()
	case !hasTarget:
		return ch.syncDirs()
	case !target.canSync() && hasDir && t.SyncsChildren && !ch.alteredAfterNaming:
		return ch.syncDirs()
	case !target.canSync():
		return ch.syncUnopenable()
	case t.OrderedLog || !hasDir:
		return ch.syncWithNames(target.File)
	}
	err := sideBySide(target.Sync, ch.syncDirs)
	if err == nil {
		ch.volume.tree.Index.MarkSynced(target.Node, []index.Link{{Parent: ch.dir.Node, Name: ch.dir.Added}})
	}
	return err
}

// syncDirs syncs the directories whose names have changed.
func (ch *change) syncDirs() error {
	switch {
	case ch.dir.File == nil:
		return nil
	case ch.toDir == &ch.dir:
		return ch.syncWithNames(ch.dir.File)
	}
	// In this order, a power cut cannot leave a file that is being moved with neither name.
	if err := ch.syncWithNames(ch.toDir.File); err != nil {
		return err
	}
	return ch.dir.Sync()
}

func sideBySide(first, second func() error) error {
	var running sync.WaitGroup
	var firstErr error
	running.Go(func() { firstErr = first() })
	secondErr := second()
	running.Wait()
	return cmp.Or(firstErr, secondErr)
}

// syncUnopenable stores a file that cannot be synced itself. An ordered log is
// written out as far as its latest synced entry, so there a new, nameless file is
// synced in its place. That spares a wait for all the data on the disk.
func (ch *change) syncUnopenable() error {
	v := ch.volume
	if v.tree.Traits.OrderedLog {
		if fd, err := unix.Open(v.tree.Dir, unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, 0); err == nil {
			defer unix.Close(fd)
			return v.pool.kernel.Fsync(fd)
		}
	}
	return v.syncDisk(ch.disk)
}

// syncWithNames syncs a file and, the first time, the directories above it.
func (c Call) syncWithNames(f *descriptors.File) error {
	if err := f.Sync(); err != nil || c.volume.tree.Traits.OrderedLog {
		return err
	}
	return c.syncNames(f.Node)
}

func (c Call) syncNames(n *index.Node) error {
	links := c.volume.tree.Index.UnsyncedLinks(n)
	for _, l := range links {
		dir, err := c.volume.tree.Open(l.Parent.Ref(), c.patience)
		if err == unix.ESTALE {
			continue // that name is gone
		}
		if err != nil {
			return err
		}
		err = c.syncWithNames(dir)
		dir.Release()
		if err != nil {
			return err
		}
	}
	c.volume.tree.Index.MarkSynced(n, links)
	return nil
}
