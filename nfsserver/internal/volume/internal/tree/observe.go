//go:build linux

package tree

import (
	"math/rand/v2"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/clock"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/descriptors"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/index"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/walker"
)

// A sighting is what a name led to, with what the ledger needs of it.
type sighting struct {
	index.Sighting
	charge int64
	moment clock.Moment         // from before the file was looked at
	gen    inode.Option[uint32] // worked out only if the index does not recognize it
}

// lookAt looks at a name that a caller or the disk gave.
func (t *Tree) lookAt(dir *descriptors.File, name string) (sighting, error) {
	if t.Reserved(dir.Node, name) {
		return sighting{}, unix.ENOENT
	}
	began := t.Changes.Now()
	st, err := disk.StatAt(dir.FD, name)
	if err != nil {
		return sighting{}, err
	}
	if t.IsOnOtherMount(&st) {
		return sighting{}, unix.EACCES
	}
	charge := t.Traits.ChargeAt(dir.FD, name, &st.Attr)
	seen := index.Sighting{Link: dir.Node.Link(name), Stat: st}
	return sighting{Sighting: seen, charge: charge, moment: began}, nil
}

// Observe brings the index and the ledger into line with what a name leads to.
// It waits for the disk before it takes the namespace lock, not under it.
func (t *Tree) Observe(dir *descriptors.File, name string) (*index.Node, disk.Stat, error) {
	s, err := t.lookAt(dir, name)
	if err != nil {
		return nil, disk.Stat{}, err
	}
	if n := t.Index.Recognize(&s.Sighting); n != nil {
		t.CorrectCharge(n, s.charge, s.moment)
		return n, s.Stat, nil
	}
	// A generation from memory is made up, which two callers must not do at once.
	if t.Source != disk.FromMemory {
		gen, err := t.generation(dir.FD, name, &s.Stat)
		s.gen = inode.Option[uint32]{Value: gen, Set: err == nil}
	}
	t.Namespace.Lock()
	defer t.Namespace.Unlock()
	if t.Changes.TouchedSince(dir.Node.Ino, s.moment) || t.Changes.TouchedSince(s.Ino, s.moment) {
		return t.ObserveLocked(dir, name)
	}
	return t.accept(&s, dir)
}

// ObserveLocked is Observe for a caller that holds the namespace lock.
func (t *Tree) ObserveLocked(dir *descriptors.File, name string) (*index.Node, disk.Stat, error) {
	s, err := t.lookAt(dir, name)
	if err != nil {
		return nil, disk.Stat{}, err
	}
	return t.accept(&s, dir)
}

// accept enters a sighting that none of our changes of names has overtaken.
func (t *Tree) accept(s *sighting, dir *descriptors.File) (n *index.Node, _ disk.Stat, err error) {
	n = t.Index.Recognize(&s.Sighting)
	if n == nil {
		n, err = t.record(s, dir.FD, s.Name)
	}
	if err != nil {
		return nil, disk.Stat{}, err
	}
	t.CorrectCharge(n, s.charge, s.moment)
	return n, s.Stat, nil
}

// record enters a sighting in the index. The file is at name in fd, or is fd
// itself if name is empty. The caller holds the namespace lock.
func (t *Tree) record(s *sighting, fd int, name string) (n *index.Node, err error) {
	gen := s.gen.Value
	if !s.gen.Set {
		gen, err = t.generation(fd, name, &s.Stat)
		if err != nil {
			return nil, err
		}
	}
	n, replaced, err := t.Index.Record(&s.Sighting, gen)
	if err != nil {
		// Directories were swapped directly on the disk. A walk starts from the top.
		t.Walker.Request(walker.NamesOnly).Hurry()
		return nil, unix.EAGAIN
	}
	if replaced != nil {
		t.forgetDeleted(replaced)
	}
	return n, nil
}

// CorrectCharge charges a file for what it was seen to be, without its lock. A
// change touches the counter before it settles, so its later figure always wins.
func (t *Tree) CorrectCharge(n *index.Node, charge int64, at clock.Moment) {
	t.Ledger.Correct(&n.Account, charge, func() bool { return t.Changes.TouchedSince(n.Ino, at) })
}

// forget drops a file that is no longer in the volume.
func (t *Tree) forget(n *index.Node) { t.drop(n, false) }

// forgetDeleted drops a file that no longer exists anywhere.
func (t *Tree) forgetDeleted(n *index.Node) { t.drop(n, true) }

func (t *Tree) drop(n *index.Node, deleted bool) {
	if n != t.Index.Root {
		t.Index.Remove(n, deleted)
		t.Ledger.Close(&n.Account)
	}
	t.Descriptors.Retire(n)
}

// generation identifies the file that st describes.
func (t *Tree) generation(fd int, name string, st *disk.Stat) (uint32, error) {
	if t.Source != disk.FromMemory {
		hash, err := t.Source.Hash(fd, name, st)
		return hash ^ t.rootID.Load().salt, err
	}
	if gen, found := t.Index.GenerationOf(st); found {
		return gen, nil
	}
	return rand.Uint32(), nil
}

// ChargeFor returns the charge of an open file that has these attributes.
func (t *Tree) ChargeFor(f *descriptors.File, a *inode.Attr) int64 {
	if f.Node == t.Index.Root {
		// The root cannot be removed to free its blocks, so a charge could fill an
		// empty volume for good. The limit on files and links bounds its size.
		return 0
	}
	return t.Traits.ChargeOpen(a, f.FD, f.ForReading)
}

// RecordNew enters a file that a caller has just created, and holds open. The caller holds the namespace lock.
func (t *Tree) RecordNew(l index.Link, fd int, st *disk.Stat) (*index.Node, error) {
	return t.record(&sighting{Sighting: index.Sighting{Link: l, Stat: *st, Made: true}}, fd, "")
}

// Unlinked says that a caller has taken a name from a file. The caller holds the namespace lock.
func (t *Tree) Unlinked(n *index.Node, l index.Link, wasLast bool) {
	t.Changes.Touch(n.Ino)
	if wasLast {
		t.forgetDeleted(n)
	} else if named := t.Index.RemoveLink(n, l); !named {
		t.Walker.Request(walker.NamesOnly) // its other names may be outside the volume
	}
}
