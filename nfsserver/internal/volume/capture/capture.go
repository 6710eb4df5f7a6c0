//go:build linux

// Package capture copies a tree as it was at one instant, while changes go on.
//
// CopyTo begins a capture between two changes. From then on each change first
// saves what it will alter: a file's attributes, what a name led to, or a range of
// data. A file that loses its last name gets a link in the copy's scratch directory.
//
// A change calls in with its own locks held. Whoever holds a lock here takes only
// those on later lines, or those that reopening a file takes.
//
//	capture.inUse
//	original.mu, original.dataMu
//	capture.mu, Origin.mu
package capture

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/descriptors"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/gate"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/index"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/tree"
	"github.com/nestfs/nestfs/nfsserver/internal/wait"
)

// An Origin is a tree that can be copied.
type Origin struct {
	Tree *tree.Tree
	Gate *gate.Gate // which every change of the tree passes
	// Privileged says that the process can give files away and read anyone's.
	Privileged bool

	mu       sync.Mutex
	captures atomic.Pointer[Set] // changes read it without the lock
}

// Active returns the captures that have begun. A change asks once it has passed the gate.
func (o *Origin) Active() Set {
	if all := o.captures.Load(); all != nil {
		return *all
	}
	return nil
}

func (o *Origin) edit(change func(Set) Set) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.captures.Store(new(change(slices.Clone(o.Active()))))
}

// A Set is the captures that began before a change did. The change calls
// its methods before the system call that alters what they name.
type Set []*capture

// SaveAttrs saves all but a file's data and names.
func (set Set) SaveAttrs(f *descriptors.File) {
	for _, c := range set {
		c.save(f, nil)
	}
}

// SaveName saves what a name leads to. N is nil if that is nothing.
func (set Set) SaveName(dir *descriptors.File, name string, n *index.Node) {
	for _, c := range set {
		c.save(dir, func(o *original) error {
			o.saveName(name, n)
			return nil
		})
	}
}

// SaveData saves a range of a file.
func (set Set) SaveData(f *descriptors.File, s disk.Span, p wait.Patience) {
	for _, c := range set {
		c.save(f, func(o *original) error { return c.saveData(o, f, s, p) })
	}
}

// SaveVictim saves a file that is about to lose a name.
func (set Set) SaveVictim(f *descriptors.File, a *inode.Attr, p wait.Patience) {
	for _, c := range set {
		c.save(f, func(o *original) error {
			if !a.IsRegular() || a.Nlink > 1 || o.keep(c.scratch, f) == nil {
				return nil
			}
			// The volume is on another disk than the copy, or this one has no hard links.
			return c.saveData(o, f, disk.Span{Length: math.MaxInt64}, p)
		})
	}
}

// SpareVictim follows SaveVictim if the file has its name after all. A link
// in scratch would count as a further name.
func (set Set) SpareVictim(ref inode.Ref) {
	for _, c := range set {
		c.removeKeptLink(ref)
	}
}

// Exclude says that a file is newer than every capture.
func (set Set) Exclude(ref inode.Ref) {
	for _, c := range set {
		c.exclude(ref)
	}
}

// holdFor is the longest that changes are held back for one try at beginning a
// capture. It runs out only beside a change that takes longer.
const holdFor = 250 * time.Millisecond

// A capture is the volume as it was at one instant, for as long as a copy needs
// that. It begins empty. Each change first saves what it is about to alter, and
// all else is still in the volume. A failure to save ends the capture, never the change.
type capture struct {
	origin  *Origin
	scratch *scratch
	ctx     context.Context // the copy's
	fail    context.CancelCauseFunc

	// inUse is shared by each change that is saving something.
	inUse sync.RWMutex
	ended bool

	mu sync.Mutex
	// originals has nil for a file that is newer than the instant, or has been copied.
	originals map[inode.Ref]*original
}

// begin makes the capture's instant, between changes.
func (c *capture) begin() (instant time.Time, err error) {
	c.originals = map[inode.Ref]*original{}
	for {
		soon, cancel := context.WithTimeout(c.ctx, holdFor)
		err := c.origin.Gate.Hold(soon, func() {
			instant = c.origin.Tree.Clock.Now()
			c.origin.edit(func(all Set) Set { return append(all, c) })
		})
		cancel()
		if err == nil {
			return instant, nil
		}
		if err := wait.Sleep(c.ctx, 4*holdFor); err != nil {
			return instant, err
		}
	}
}

// end returns once no change is using the scratch directory.
func (c *capture) end() {
	c.origin.edit(func(all Set) Set {
		return slices.DeleteFunc(all, func(other *capture) bool { return other == c })
	})
	c.inUse.Lock()
	defer c.inUse.Unlock()
	c.ended = true
}

// original returns what is saved of a file, or nil if nothing needs to be.
func (c *capture) original(ref inode.Ref) *original {
	c.mu.Lock()
	defer c.mu.Unlock()
	o, known := c.originals[ref]
	if !known {
		o = &original{ref: ref}
		c.originals[ref] = o
	}
	return o
}

// exclude says that no change to a file matters any more.
func (c *capture) exclude(ref inode.Ref) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.originals[ref] = nil
}

// save saves a file's attributes, and then whatever more does, unless that is nil.
func (c *capture) save(f *descriptors.File, more func(*original) error) {
	c.inUse.RLock()
	defer c.inUse.RUnlock()
	if c.ended {
		return
	}
	o := c.original(f.Node.Ref())
	if o == nil {
		return
	}
	err := o.saveAttrs(f, &c.origin.Tree.Traits)
	if err == nil && more != nil {
		err = more(o)
	}
	if err != nil {
		c.fail(fmt.Errorf("save a file before a client changes it: %w", err))
	}
}

// removeKeptLink removes a file's link in scratch, if it has one.
func (c *capture) removeKeptLink(ref inode.Ref) {
	c.inUse.RLock()
	defer c.inUse.RUnlock()
	if c.ended {
		return
	}
	if o := c.original(ref); o != nil {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.kept = false
	}
	_ = unix.Unlinkat(c.scratch.fd, keptName(ref), 0) // most files have none
}

func (c *capture) saveData(o *original, f *descriptors.File, r disk.Span, p wait.Patience) error {
	if !o.lacks(r) {
		return nil
	}
	p.WillWait()
	from, err := f.ForReading()
	if err != nil {
		return err
	}
	to, err := c.scratch.openCopy(o.ref)
	if err != nil {
		return err
	}
	defer unix.Close(to)
	r = o.around(r)
	for err == nil && o.lacks(r) {
		_, err = o.savePiece(c.scratch, from, to, r)
		err = cmp.Or(err, c.ctx.Err())
	}
	return err
}
