//go:build linux

package volume

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/receipts"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/wait"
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
