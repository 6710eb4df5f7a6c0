//go:build linux

package volume

import (
	"github.com/nestfs/nestfs/nfsserver/internal/receipts"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/descriptors"
	"github.com/nestfs/nestfs/nfsserver/internal/wait"
)

// Terms are what a caller enters a volume with.
type Terms struct {
	Cred     Cred
	ReadOnly bool
	// NoSquash leaves root as root, whatever the volume's rule.
	NoSquash bool
	// Self stands for this process in place of Cred. It is not squashed, nor held to the limit.
	Self bool
	// Waiter is nil for a caller that holds up nobody by waiting.
	Waiter wait.Waiter
	// Once, if it is set, gets the first outcome of a change when it comes again.
	// It is for one change of names or attributes.
	Once receipts.Call
	// OnlyRepeat allows nothing but that: a new change gets ErrNotRun.
	OnlyRepeat bool
}

// A Call is one caller's way into a volume. Every operation on files is its method.
type Call struct {
	volume    *Volume
	caller    caller
	claimed   struct{ uid, gid uint32 } // what the client said, before any mapping
	readOnly  bool
	unlimited bool
	patience  wait.Patience

	once       receipts.Call
	onlyRepeat bool
	receipt    *receipts.Receipt // while a change has claimed it
}

// Enter returns a Call, which holds nothing and need not be ended.
func (v *Volume) Enter(t Terms) Call {
	v.use()
	c := Call{
		volume:     v,
		caller:     v.pool.self.callerFor(t.Cred, v.rootSquash.Load() && !t.NoSquash),
		readOnly:   t.ReadOnly,
		unlimited:  t.Self,
		patience:   wait.Patience{Waiter: t.Waiter, Seats: v.pool.seats},
		once:       t.Once,
		onlyRepeat: t.OnlyRepeat,
	}
	c.claimed.uid, c.claimed.gid = t.Cred.UID, t.Cred.GID
	if t.Self {
		c.caller = caller{v.pool.self.Cred, v.pool.self.privileged}
	}
	return c
}

// openAndStat opens a file, which the caller releases, and returns its attributes.
func (c Call) openAndStat(ref inode.Ref) (*descriptors.File, inode.Attr, error) {
	f, err := c.volume.tree.Open(ref, c.patience)
	if err != nil {
		return nil, inode.Attr{}, err
	}
	attr, err := c.volume.tree.Attr(f)
	if err != nil {
		f.Release()
		return nil, inode.Attr{}, err
	}
	return f, attr, nil
}

// willBeSlow says that the call will take a good part of a millisecond. A few such
// calls would hold up those to other volumes on the same connection. So the call
// detaches, but only while another volume is in use: detaching costs small files
// a tenth of their speed.
func (c Call) willBeSlow() {
	p := c.volume.pool
	if p.clock.Epoch.Load() < p.contention.until.Load() {
		c.patience.WillWait()
	}
}
