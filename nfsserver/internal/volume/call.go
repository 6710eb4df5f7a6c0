//go:build linux

package volume

import (
	"github.com/nestfs/nestfs/nfsserver/internal/receipts"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/wait"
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
	v.firstUse.Do(v.countAfresh)
	v.pool.contention.note(v, v.pool.clock.epoch.Load())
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
