//go:build linux

package volume

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/wait"
)

// holdFor is the longest that changes are held back for one try at beginning a
// capture. It runs out only beside a change that takes longer.
const holdFor = 250 * time.Millisecond

// A capture is the volume as it was at one instant, for as long as a copy needs
// that. It begins empty. Each change first saves what it is about to alter, and
// all else is still in the volume. A failure to save ends the capture, never the change.
type capture struct {
	volume  *Volume
	instant time.Time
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
func (c *capture) begin(ctx context.Context) error {
	v := c.volume
	c.originals = map[inode.Ref]*original{}
	for {
		soon, cancel := context.WithTimeout(ctx, holdFor)
		err := v.Hold(soon, func() {
			c.instant = v.pool.clock.now()
			v.captures.edit(func(all []*capture) []*capture { return append(all, c) })
		})
		cancel()
		if err == nil {
			return nil
		}
		if err := wait.Sleep(ctx, 4*holdFor); err != nil {
			return err
		}
	}
}

// end returns once no change is using the scratch directory.
func (c *capture) end() {
	c.volume.captures.edit(func(all []*capture) []*capture {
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
func (c *capture) save(f *file, more func(*capture, *original) error) {
	c.inUse.RLock()
	defer c.inUse.RUnlock()
	if c.ended {
		return
	}
	o := c.original(f.node.ref())
	if o == nil {
		return
	}
	err := o.saveAttrs(f)
	if err == nil && more != nil {
		err = more(c, o)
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

// captureList is a volume's captures. Changes read it without a lock.
type captureList struct {
	mu  sync.Mutex
	all atomic.Pointer[[]*capture]
}

func (l *captureList) load() []*capture {
	if all := l.all.Load(); all != nil {
		return *all
	}
	return nil
}

func (l *captureList) edit(change func([]*capture) []*capture) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.all.Store(new(change(slices.Clone(l.load()))))
}
