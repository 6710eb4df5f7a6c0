//go:build linux

package volume

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/receipts"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/wait"
)

// ErrNotRun is the answer, under Terms.OnlyRepeat, to a change that has not been made before.
var ErrNotRun = errors.New("the call has not run before")

// change runs an operation between begin and commit, unless the call has run it
// before. The result holds the attributes of the files in the plan, as far as they are known.
func (c Call) change(p plan, operation func(*change) error) (*change, error) {
	v := c.volume
	if c.readOnly {
		return c.newChange(p), unix.EROFS
	}
	if err := c.persist(func() error { return c.settleDoubts(p) }); err != nil {
		return c.newChange(p), err
	}
	if c.once != (receipts.Call{}) && v.receipts != nil {
		c.receipt = v.receipts.Claim(c.once, v.id, func() { c.patience.WillWait() })
		defer c.receipt.Release()
		if body, isRepeat := c.receipt.Outcome(); isRepeat {
			return c.repeat(p, decodeOutcome(body))
		}
	}
	if c.onlyRepeat {
		return c.newChange(p), ErrNotRun
	}
	return c.attemptWithRoom(p, operation)
}

// repeat gives the first answer again. It opens no file, since that may be gone by now.
func (c Call) repeat(p plan, o outcome) (*change, error) {
	ch := c.newChange(p)
	if o.failed {
		return ch, unix.EIO
	}
	ch.repeated = true
	ch.target.ref, ch.target.After, ch.dir.After.Version = o.target.Ref, o.target.Attr, o.dirVersion
	return ch, c.persist(c.syncInherited)
}

// persist runs a step. It repeats the step rather than give EAGAIN to a call that
// may have run before, since the client would then make the change again as a
// new call. If the client stops waiting, persist returns its context's error.
func (c Call) persist(step func() error) error {
	for {
		err := step()
		if err != unix.EAGAIN || c.patience.Waiter == nil || !c.volume.receipts.Has(c.once.Key) {
			return err
		}
		c.patience.WillWait()
		if ctx := c.patience.Waiter.Context(); wait.Sleep(ctx, wait.PollInterval) != nil {
			return ctx.Err()
		}
	}
}

// intend comes just before the system calls that make a change.
func (ch *change) intend(i intent) {
	if ch.receipt != nil {
		ch.intended = true
		ch.receipt.Intend(i.encode())
	}
}

// conclude records how a change ended. Its locks are still held, so that nothing can follow one that is in doubt.
func (ch *change) conclude(err error) {
	switch {
	case !ch.intended:
	case err != nil && ch.resized:
		ch.concludeFailed()
	case err != nil:
		ch.receipt.Cancel()
	default:
		ch.receipt.Confirm(ch.outcome().encode())
	}
}

// concludeFailed records that a change was made only in part, or failed to reach the disk.
func (ch *change) concludeFailed() {
	if ch.intended {
		ch.receipt.Confirm(outcome{failed: true}.encode())
	}
}

func (ch *change) outcome() outcome {
	return outcome{target: inode.Entry{Ref: ch.target.ref, Attr: ch.target.After}, dirVersion: ch.dir.After.Version}
}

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
		n, st, err := v.tree.ObserveLocked(ch.dir.File, i.name)
		if err != nil {
			return false, err
		}
		ch.target.ref, ch.target.After = n.Ref(), v.tree.ShownAttr(&st)
		return true, nil
	case nameGoes:
		_, err := disk.StatAt(ch.dir.FD, i.name)
		if err == unix.ENOENT {
			return true, nil
		}
		return false, err
	case xattrChanges:
		return disk.XattrSum(disk.ProcPath(ch.target.FD), i.name) != i.sumBefore, nil
	}
	// The size is set first. It is never set here, where a mistake would destroy data.
	if size := i.settings.Size; size.Set && size.Value != ch.target.Before.Size {
		return false, nil
	}
	err := ch.applySettings(i.settings)
	ch.target.After, _ = v.tree.Attr(ch.target.File) // they may stay unknown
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
	return c.syncInheritedThrough(fd)
}

func (c Call) syncInheritedThrough(fd int) error {
	v := c.volume
	if !v.inheritsUnsynced.Load() {
		return nil
	}
	if v.durability != None {
		c.patience.WillWait()
		if err := v.syncDisk(fd); err != nil {
			return unix.EIO
		}
	}
	v.receipts.Synced(v.id)
	v.inheritsUnsynced.Store(false)
	return nil
}
