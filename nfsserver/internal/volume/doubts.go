//go:build linux

package volume

import (
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/receipts"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

// settleDoubts finds out what came of the changes that an earlier process was
// killed in. Each change calls it first, so their files are as that process left
// them. Finding a file can take a walk, for which a change waits only if it is
// the one in doubt, or is about to touch the same file.
func (c Call) settleDoubts(p plan) error {
	v := c.volume
	if !v.hasDoubts.Load() {
		return nil
	}
	doubts := v.receipts.Doubts(v.id)
	for _, doubt := range doubts {
		i, err := decodeIntent(doubt.Intent)
		file := inode.Some(i.file)
		concernsUs := doubt.Key == c.once.Key || file == p.target || file == p.dir || file == p.toDir
		if err == nil {
			c.patience.Impatient = !concernsUs
			err = c.settleDoubt(doubt, &i)
		}
		switch {
		case err == nil, err == unix.ENOENT, err == unix.ESTALE:
			doubt.Settle(nil) // unless it has been found to have happened
		case err != unix.EAGAIN:
			doubt.Settle(outcome{failed: true}.encode())
		case concernsUs:
			return err
		}
	}
	v.hasDoubts.Store(len(doubts) > 0)
	return nil
}

func (c Call) settleDoubt(doubt receipts.Doubt, i *intent) error {
	// Whoever is told of it first calls syncInherited.
	p := plan{target: inode.Some(i.file), unstable: true}
	if i.kind == nameAppears || i.kind == nameGoes {
		p = plan{dir: inode.Some(i.file), unstable: true}
	}
	_, err := c.attempt(p, func(ch *change) error {
		if doubt.IsSettled() {
			return nil // by a caller who had the lock before us
		}
		happened, err := ch.hasHappened(i)
		if happened {
			doubt.Settle(ch.outcome().encode())
		}
		return err
	})
	return err
}

// hasHappened looks for what an intent was to leave, and finishes one that is half done.
func (ch *change) hasHappened(i *intent) (bool, error) {
	v := ch.volume
	switch i.kind {
	case nameAppears:
		n, st, err := v.observeLocked(ch.dir.file, i.name)
		if err != nil {
			return false, err
		}
		ch.target.ref, ch.target.After = n.ref(), v.shownAttr(&st)
		return true, nil
	case nameGoes:
		_, err := disk.StatAt(ch.dir.fd, i.name)
		if err == unix.ENOENT {
			return true, nil
		}
		return false, err
	case xattrChanges:
		return disk.XattrSum(disk.ProcPath(ch.target.fd), i.name) != i.sumBefore, nil
	}
	// The size is set first. It is never set here, where a mistake would destroy data.
	if size := i.settings.Size; size.Set && size.Value != ch.target.Before.Size {
		return false, nil
	}
	err := ch.applySettings(i.settings)
	ch.target.After = ch.target.attr()
	v.inheritsUnsynced.Store(true)
	return err == nil, err
}

// syncInherited stores the changes that an earlier process made, and may have
// been killed before it synced. No answer may rest on them until then.
func (c Call) syncInherited() error {
	v := c.volume
	if !v.inheritsUnsynced.Load() {
		return nil
	}
	fd, err := v.openDisk()
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return v.syncInheritedThrough(fd, c.patience.WillWait)
}

func (v *Volume) syncInheritedThrough(fd int, willWait func() bool) error {
	if !v.inheritsUnsynced.Load() {
		return nil
	}
	if v.durability != None {
		willWait()
		if err := v.syncDisk(fd); err != nil {
			return unix.EIO
		}
	}
	v.receipts.Synced(v.id)
	v.inheritsUnsynced.Store(false)
	return nil
}
