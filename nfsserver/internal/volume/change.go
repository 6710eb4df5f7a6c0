//go:build linux

package volume

import (
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/capture"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/descriptors"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/index"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/listing"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/ledger"
)

// A plan says what a change will touch.
type plan struct {
	// target is a file whose data, attributes or links change.
	target inode.Option[inode.Ref]
	// dir is a directory whose names change, and toDir is where a rename leads.
	dir, toDir inode.Option[inode.Ref]
	// unstable leaves the sync to the caller's Commit.
	unstable bool
}

// An edit is one file's part in a change.
type edit struct {
	*descriptors.File // nil if the change has no such part
	ref               inode.Ref
	inode.Change
	charge       int64  // before the change
	failedBefore uint64 // the file's count of failed syncs, before the change
	// modified is set as soon as the file may differ, even if the change then fails.
	modified bool
	// attrsOnly says that the file differs only if its attributes do.
	attrsOnly bool
	// deleted says that the file was seen to be gone. An unknown After does not prove that.
	deleted          bool
	listing.Renaming // in a directory
}

// A change is the only way to alter a volume. Begin takes its locks. The
// operation then checks, makes its system calls and says what it did. Commit
// accounts for that, unlocks and syncs.
type change struct {
	Call
	unstable              bool
	target, dir, otherDir edit
	toDir                 *edit // dir or otherDir, in a rename
	victim                victim
	written               disk.Span
	reserved              int64
	captures              capture.Set // that began before this change did
	disk                  int         // a descriptor on the volume's file system, if the change syncs

	// alteredAfterNaming says that a new target was put right only once it had its name.
	alteredAfterNaming bool
	// resized says that a SetAttr has got past the size.
	resized bool
	// intended says that the call's receipt is in use, and repeated that it gave the result.
	intended, repeated bool

	entered, lockedTarget, lockedNames, ownsDisk bool
}

// attemptWithRoom attempts a change. An operation reserves before it alters
// anything, since it is run again if more room may be found.
func (c Call) attemptWithRoom(p plan, operation func(*change) error) (*change, error) {
	c.awaitCountBriefly()
	ch, err := c.attempt(p, operation)
	// Space may have been freed directly on the disk.
	if err == ledger.ErrOverLimit && c.recount() {
		ch, err = c.attempt(p, operation)
	}
	for err == ledger.ErrUncounted {
		if err := c.awaitCount(); err != nil {
			return ch, err
		}
		ch, err = c.attempt(p, operation)
	}
	switch err {
	case unix.ENOSPC:
		c.volume.noteFullDisk()
	case ledger.ErrOverLimit:
		err = unix.ENOSPC
	}
	return ch, err
}

func (c Call) attempt(p plan, operation func(*change) error) (*change, error) {
	ch := c.newChange(p)
	err := ch.begin(p)
	if err == nil {
		err = operation(ch)
	}
	return ch, ch.commit(err)
}

func (c Call) newChange(p plan) *change {
	ch := &change{Call: c, unstable: p.unstable}
	ch.toDir = &ch.dir
	if p.toDir.Set && p.toDir != p.dir {
		ch.toDir = &ch.otherDir
	}
	return ch
}

// edits yields the parts that the change has.
func (ch *change) edits(yield func(*edit) bool) {
	for _, e := range [...]*edit{&ch.dir, &ch.otherDir, &ch.target} {
		if e.File != nil && !yield(e) {
			return
		}
	}
}

func (ch *change) begin(p plan) error {
	v := ch.volume
	// Opening can wait for a walk, so it comes before the gate and the locks.
	if err := ch.openPart(&ch.dir, p.dir); err != nil {
		return err
	}
	if err := ch.openPart(ch.toDir, p.toDir); err != nil {
		return err
	}
	if err := ch.openPart(&ch.target, p.target); err != nil {
		return err
	}
	if err := v.gate.Enter(ch.patience); err != nil {
		return err
	}
	ch.entered, ch.captures = true, v.origin.Active()
	ch.lockedTarget = p.target.Set
	if ch.lockedTarget {
		ch.target.Changing.Lock()
	}
	ch.lockedNames = p.dir.Set || ch.target.Node.Dir
	if ch.lockedNames {
		ch.willBeSlow()
		v.tree.Namespace.Lock()
	}
	for e := range ch.edits {
		attr, err := v.tree.Attr(e.File)
		if err != nil {
			return err
		}
		e.Before, e.After = attr, attr
		ch.captures.SaveAttrs(e.File)
		e.failedBefore = e.SyncsFailed.Load()
		// The file may have been changed directly on the disk.
		e.charge = v.tree.ChargeFor(e.File, &e.Before)
		v.tree.Ledger.Correct(&e.Node.Account, e.charge, nil)
	}
	if ch.syncs() {
		return ch.holdDisk()
	}
	return nil
}

func (ch *change) openPart(e *edit, ref inode.Option[inode.Ref]) (err error) {
	if !ref.Set || e.File != nil {
		return nil
	}
	e.ref = ref.Value
	e.File, err = ch.volume.tree.Open(e.ref, ch.patience)
	return err
}

// commit ends a change with the outcome err, however far begin has got.
func (ch *change) commit(err error) error {
	v := ch.volume
	for e := range ch.edits {
		if e.modified {
			ch.account(e)
		}
	}
	if ch.reserved > 0 {
		v.tree.Ledger.Cancel(ch.reserved)
	}
	ch.conclude(err)
	needsSync := err == nil && ch.syncs() && ch.needsSync()
	if needsSync {
		ch.owe(1)
	}
	if ch.lockedNames {
		v.tree.Namespace.Unlock()
	}
	if ch.lockedTarget {
		ch.target.Changing.Unlock()
	}
	if ch.entered {
		v.gate.Leave()
	}
	ch.releaseVictim()
	switch {
	case err != nil:
	case !ch.syncs():
		ch.startWriteback()
	default:
		err = ch.finish(needsSync)
	}
	if ch.ownsDisk {
		unix.Close(ch.disk)
	}
	for e := range ch.edits {
		e.Release()
	}
	return err
}

// finish returns once the change is on the disk.
func (ch *change) finish(needsSync bool) error {
	if !needsSync {
		return ch.syncInheritedThrough(ch.disk)
	}
	if err := ch.makeDurable(); err != nil {
		ch.concludeFailed()
		return err // and the sync is still owed
	}
	ch.owe(-1)
	return nil
}

// account tells the change counter, the ledger and the listing what a file has become.
func (ch *change) account(e *edit) {
	v := ch.volume
	v.tree.Changes.Touch(e.Node.Ino) // before the ledger hears of it; see tree.Tree.CorrectCharge
	after, err := v.tree.Attr(e.File)
	e.After, e.deleted = after, err == unix.ESTALE
	if err == nil {
		ch.settle(e.Node, v.tree.ChargeFor(e.File, &e.After))
	}
	if e.Node.Dir {
		v.pool.listings.Update(e.Node, e.Renaming, e.Before.Ctime, e.After.Ctime)
	}
}

// reserve sets room aside until the commit. Reserving 0 checks that the volume
// is not over its limit.
func (ch *change) reserve(bytes int64) error {
	if ch.unlimited {
		return nil
	}
	err := ch.volume.tree.Ledger.Reserve(bytes)
	if err == nil {
		ch.reserved += bytes
	}
	return err
}

func (ch *change) settle(n *index.Node, charge int64) {
	ch.volume.tree.Ledger.Settle(&n.Account, charge, ch.reserved)
	ch.reserved = 0
}

// created says that a new file has a name in ch.dir, and takes over its descriptor unless it fails.
func (ch *change) created(name string, fd int, st *disk.Stat) error {
	v := ch.volume
	n, err := v.tree.RecordNew(ch.dir.Node.Link(name), fd, st)
	if err != nil {
		return err
	}
	ch.dir.Added = name
	ch.captures.Exclude(n.Ref())
	v.tree.Changes.Touch(n.Ino)
	ch.settle(n, v.tree.Traits.Charge(&st.Attr, disk.Extras{}))
	ch.target.File = v.tree.Files.Insert(n, fd, st.IsRegular())
	ch.target.ref, ch.target.After = n.Ref(), v.tree.ShownAttr(st)
	return nil
}

// linked says that the target has a further name in ch.dir.
func (ch *change) linked(name string) {
	ch.volume.tree.Index.AddLink(ch.target.Node, ch.dir.Node.Link(name))
	ch.target.modified = true
	ch.dir.modified, ch.dir.Added = true, name
}

// moved says that n has gone from a name in ch.dir to one in ch.toDir.
func (ch *change) moved(n *index.Node, from, to string) {
	ch.volume.tree.Changes.Touch(n.Ino)
	ch.volume.tree.Index.Move(n, ch.dir.Node.Link(from), ch.toDir.Node.Link(to))
	ch.dir.modified, ch.dir.Removed = true, from
	ch.toDir.modified, ch.toDir.Added = true, to
}
