//go:build linux

package volume

import (
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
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
	*file // nil if the change has no such part
	ref   inode.Ref
	inode.Change
	charge       int64  // before the change
	failedBefore uint64 // the file's count of failed syncs, before the change
	// modified is set as soon as the file may differ, even if the change then fails.
	modified bool
	// attrsOnly says that the file differs only if its attributes do.
	attrsOnly bool
	// deleted says that the file was seen to be gone. An unknown After does not prove that.
	deleted        bool
	added, removed string // names, in a directory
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
	captures              []*capture // that began before this change did
	disk                  int        // a descriptor on the volume's file system, if the change syncs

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
	if err == errOverLimit {
		recounted := c.recount()
		if recounted {
			ch, err = c.attempt(p, operation)
		}
	}
	for err == errUncounted {
		if err := c.awaitCount(); err != nil {
			return ch, err
		}
		ch, err = c.attempt(p, operation)
	}
	switch err {
	case unix.ENOSPC:
		c.volume.noteFullDisk()
	case errOverLimit:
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
		if e.file != nil && !yield(e) {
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
	if err := v.gate.enter(ch.patience.WillWait); err != nil {
		return err
	}
	ch.entered, ch.captures = true, v.captures.load()
	ch.lockedTarget = p.target.Set
	if ch.lockedTarget {
		ch.target.mu.Lock()
	}
	ch.lockedNames = p.dir.Set || ch.target.node.dir
	if ch.lockedNames {
		ch.willBeSlow()
		v.namespace.Lock()
	}
	for e := range ch.edits {
		st, err := e.stat()
		if err != nil {
			return err
		}
		e.Before = v.shownAttr(&st)
		e.After = e.Before
		ch.preserveAttrs(e.file)
		e.failedBefore = e.syncsFailed.Load()
		// The file may have been changed directly on the disk.
		e.charge = e.chargeFor(&st.Attr)
		v.ledger.correct(&e.node.account, e.charge, nil)
	}
	if ch.syncs() {
		return ch.holdDisk()
	}
	return nil
}

func (ch *change) openPart(e *edit, ref inode.Option[inode.Ref]) (err error) {
	if !ref.Set || e.file != nil {
		return nil
	}
	e.ref = ref.Value
	e.file, err = ch.open(e.ref)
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
		v.ledger.cancel(ch.reserved)
	}
	ch.conclude(err)
	needsSync := err == nil && ch.syncs() && ch.needsSync()
	if needsSync {
		ch.owe(1)
	}
	if ch.lockedNames {
		v.namespace.Unlock()
	}
	if ch.lockedTarget {
		ch.target.mu.Unlock()
	}
	if ch.entered {
		v.gate.leave()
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
		e.release()
	}
	return err
}

// finish returns once the change is on the disk.
func (ch *change) finish(needsSync bool) error {
	if !needsSync {
		return ch.volume.syncInheritedThrough(ch.disk, ch.patience.WillWait)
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
	v.changes.touch(e.node.ino) // before the ledger hears of it; see Volume.correctCharge
	st, err := e.stat()
	e.After, e.deleted = inode.Attr{}, err == unix.ESTALE
	if err == nil {
		e.After = v.shownAttr(&st)
		ch.settle(e.node, e.chargeFor(&e.After))
	}
	if e.node.dir {
		v.pool.listings.update(e)
	}
}

// reserve sets room aside until the commit. Reserving 0 checks that the volume
// is not over its limit.
func (ch *change) reserve(bytes int64) error {
	if ch.unlimited {
		return nil
	}
	err := ch.volume.ledger.reserve(bytes)
	if err == nil {
		ch.reserved += bytes
	}
	return err
}

func (ch *change) settle(n *node, charge int64) {
	ch.volume.ledger.settle(&n.account, charge, ch.reserved)
	ch.reserved = 0
}

// created says that a new file has a name in ch.dir, and takes over its descriptor unless it fails.
func (ch *change) created(name string, fd int, st *disk.Stat) error {
	v := ch.volume
	s := sighting{link: link{ch.dir.node, name}, Stat: *st, made: true}
	n, err := v.record(&s, fd, "")
	if err != nil {
		return err
	}
	ch.dir.added = name
	ch.excludeNew(n)
	v.changes.touch(n.ino)
	ch.settle(n, v.traits.Charge(&st.Attr, disk.Extras{}))
	ch.target.file = v.pool.descriptors.insert(v, n, fd, st.IsRegular())
	ch.target.ref, ch.target.After = n.ref(), v.shownAttr(st)
	return nil
}

// linked says that the target has a further name in ch.dir.
func (ch *change) linked(name string) {
	ch.volume.index.addLink(ch.target.node, link{ch.dir.node, name})
	ch.target.modified = true
	ch.dir.modified, ch.dir.added = true, name
}

// unlinked says that the victim has lost its name in a directory.
func (ch *change) unlinked(dir *edit) {
	v, n := ch.volume, ch.victim.file.node
	v.changes.touch(n.ino)
	dir.modified, dir.removed = true, ch.victim.name
	if n.dir || ch.victim.stat.Nlink <= 1 {
		v.forgetDeleted(n)
		return
	}
	named := v.index.removeLink(n, link{dir.node, ch.victim.name})
	if !named {
		v.walker.request(namesOnly) // its other names may be outside the volume
	}
}

// moved says that n has gone from a name in ch.dir to one in ch.toDir.
func (ch *change) moved(n *node, from, to string) {
	ch.volume.changes.touch(n.ino)
	ch.volume.index.move(n, link{ch.dir.node, from}, link{ch.toDir.node, to})
	ch.dir.modified, ch.dir.removed = true, from
	ch.toDir.modified, ch.toDir.added = true, to
}
