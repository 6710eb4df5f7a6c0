//go:build linux

package volume

import (
	"math/rand/v2"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

// A sighting is what a name led to.
type sighting struct {
	link
	disk.Stat
	charge int64
	moment moment               // from before the file was looked at
	gen    inode.Option[uint32] // worked out only if the index does not recognize it
	made   bool                 // a caller has just created the file
}

// lookAt looks at a name that a caller or the disk gave.
func (v *Volume) lookAt(dir *file, name string) (sighting, error) {
	if v.reserved(dir.node, name) {
		return sighting{}, unix.ENOENT
	}
	moment := v.changes.now()
	st, err := disk.StatAt(dir.fd, name)
	if err != nil {
		return sighting{}, err
	}
	if v.root.isOnOtherMount(&st) {
		return sighting{}, unix.EACCES
	}
	charge := v.traits.ChargeAt(dir.fd, name, &st.Attr)
	return sighting{link: link{dir.node, name}, Stat: st, charge: charge, moment: moment}, nil
}

// observe brings the index and the ledger into line with what a name leads to.
// It waits for the disk before it takes the namespace lock, not under it.
func (v *Volume) observe(dir *file, name string) (*node, disk.Stat, error) {
	s, err := v.lookAt(dir, name)
	if err != nil {
		return nil, disk.Stat{}, err
	}
	if n := v.index.recognize(&s); n != nil {
		v.correctCharge(n, s.charge, s.moment)
		return n, s.Stat, nil
	}
	// A generation from memory is made up, which two callers must not do at once.
	if v.source != disk.FromMemory {
		gen, err := v.generation(dir.fd, name, &s.Stat)
		s.gen = inode.Option[uint32]{Value: gen, Set: err == nil}
	}
	v.namespace.Lock()
	defer v.namespace.Unlock()
	if v.changes.touchedSince(dir.node.ino, s.moment) || v.changes.touchedSince(s.Ino, s.moment) {
		return v.observeLocked(dir, name)
	}
	return v.accept(&s, dir)
}

// observeLocked is observe for a caller that holds the namespace lock.
func (v *Volume) observeLocked(dir *file, name string) (*node, disk.Stat, error) {
	s, err := v.lookAt(dir, name)
	if err != nil {
		return nil, disk.Stat{}, err
	}
	return v.accept(&s, dir)
}

// accept enters a sighting that none of our changes of names has overtaken.
func (v *Volume) accept(s *sighting, dir *file) (n *node, _ disk.Stat, err error) {
	n = v.index.recognize(s)
	if n == nil {
		n, err = v.record(s, dir.fd, s.name)
	}
	if err != nil {
		return nil, disk.Stat{}, err
	}
	v.correctCharge(n, s.charge, s.moment)
	return n, s.Stat, nil
}

// record enters a sighting in the index. The file is at name in fd, or is fd
// itself if name is empty. The caller holds the namespace lock.
func (v *Volume) record(s *sighting, fd int, name string) (n *node, err error) {
	gen := s.gen.Value
	if !s.gen.Set {
		gen, err = v.generation(fd, name, &s.Stat)
		if err != nil {
			return nil, err
		}
	}
	n, replaced, err := v.index.record(s, gen)
	if err != nil {
		// Directories were swapped directly on the disk. A walk starts from the top.
		v.walker.request(namesOnly).hurry()
		return nil, unix.EAGAIN
	}
	if replaced != nil {
		v.forgetDeleted(replaced)
	}
	return n, nil
}

// correctCharge charges a file for what it was seen to be, without its lock. A
// change touches the counter before it settles, so its later figure always wins.
func (v *Volume) correctCharge(n *node, charge int64, seen moment) {
	v.ledger.correct(&n.account, charge, func() bool { return v.changes.touchedSince(n.ino, seen) })
}

// forget drops a file that is no longer in the volume.
func (v *Volume) forget(n *node) { v.drop(n, false) }

// forgetDeleted drops a file that no longer exists anywhere.
func (v *Volume) forgetDeleted(n *node) { v.drop(n, true) }

func (v *Volume) drop(n *node, deleted bool) {
	if n != v.index.root {
		v.index.remove(n, deleted)
		v.ledger.close(&n.account)
	}
	v.pool.descriptors.retire(n)
}

// generation identifies the file that st describes.
func (v *Volume) generation(fd int, name string, st *disk.Stat) (uint32, error) {
	if v.source != disk.FromMemory {
		hash, err := v.source.Hash(fd, name, st)
		return hash ^ v.root.id.Load().salt, err
	}
	if gen, found := v.index.generationOf(st); found {
		return gen, nil
	}
	return rand.Uint32(), nil
}
