//go:build linux

package volume

import (
	"math"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
)

// A change calls these before the system call that alters what they name. They
// do nothing unless the volume is being copied.

func (ch *change) preserveAttrs(f *file) {
	for _, c := range ch.captures {
		c.save(f, nil)
	}
}

// preserveName saves what a name leads to. N is nil if that is nothing.
func (ch *change) preserveName(dir *edit, name string, n *node) {
	for _, c := range ch.captures {
		c.save(dir.file, func(_ *capture, o *original) error {
			o.saveName(name, n)
			return nil
		})
	}
}

// preserveData saves a range of the target.
func (ch *change) preserveData(s disk.Span) {
	for _, c := range ch.captures {
		c.save(ch.target.file, func(c *capture, o *original) error {
			return ch.saveData(c, o, ch.target.file, s)
		})
	}
}

func (ch *change) saveData(c *capture, o *original, f *file, s disk.Span) error {
	if !o.lacks(s) {
		return nil
	}
	ch.patience.WillWait()
	return o.saveData(c.ctx, c.scratch, f, s)
}

// preserveVictim saves a file that is about to lose a name in dir, and that name.
func (ch *change) preserveVictim(dir *edit) {
	victim := &ch.victim
	ch.preserveName(dir, victim.name, victim.file.node)
	for _, c := range ch.captures {
		c.save(victim.file, func(c *capture, o *original) error {
			if !victim.stat.IsRegular() || victim.stat.Nlink > 1 {
				return nil
			}
			if err := o.keep(c.scratch, victim.file); err == nil {
				return nil
			}
			// The volume is on another disk than the copy, or this one has no hard links.
			return ch.saveData(c, o, victim.file, disk.Span{Offset: 0, Length: math.MaxInt64})
		})
	}
}

// undoPreserveVictim follows preserveVictim if the file has its name after all. A link
// in scratch would count as a further name.
func (ch *change) undoPreserveVictim() {
	for _, c := range ch.captures {
		c.removeKeptLink(ch.victim.file.node.ref())
	}
}

// excludeNew says that a file is newer than every capture.
func (ch *change) excludeNew(n *node) {
	for _, c := range ch.captures {
		c.exclude(n.ref())
	}
}
