//go:build linux

package volume

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

// maxStoredDepth bounds a path in the stored index, which may even hold a loop.
const maxStoredDepth = 256

// openUnknown opens a file that the index has not reached yet.
func (c Call) openUnknown(ref inode.Ref) (*file, error) {
	v := c.volume
	c.patience.WillWait()
	stored, err := v.saver.file().open(os.O_RDONLY)
	if err == nil {
		v.findStored(stored, ref.Ino, maxStoredDepth)
		stored.close()
	}
	known := func() bool {
		_, err := v.index.find(ref)
		return err != errUnknown
	}
	if !known() {
		w := v.walker.join()
		// Once it is counted, a volume is incomplete only where the disk failed,
		// and made-up Refs must not keep it walking.
		if !v.ledger.isCounted() {
			w.hurry()
		}
		if err := c.patience.For(&w.Task, known); err != nil {
			return nil, err
		}
	}
	f, err := v.openRef(ref)
	switch err {
	case errUnknown:
		return nil, unix.ESTALE
	case errMoved:
		return c.openMoved(ref)
	}
	return f, err
}

// findStored looks for an inode where the stored index says that it was. What it
// finds on the way is observed like anything else, so a wrong entry does no harm.
func (v *Volume) findStored(stored *indexReader, ino uint64, depth int) *node {
	if n := v.index.withIno(ino); n != nil || depth == 0 {
		return n
	}
	e, found := stored.find(ino)
	if !found {
		return nil
	}
	parent := v.findStored(stored, e.parent, depth-1)
	if parent == nil {
		return nil
	}
	if dir, err := v.openRef(parent.ref()); err == nil {
		_, _, _ = v.observe(dir, e.name) // a failure leaves the file to the walk
		dir.release()
	}
	return v.index.withIno(ino)
}

// openMoved opens a file that was moved or deleted directly on the disk.
func (c Call) openMoved(ref inode.Ref) (f *file, err error) {
	v := c.volume
	settled := func() bool {
		f, err = v.openRef(ref)
		return err != errMoved && err != errUnknown
	}
	n := v.index.withIno(ref.Ino)
	seated := false
	if n != nil {
		v.dropCoveredName(n)
		seated = c.patience.TakeSeat()
	}
	if seated {
		v.lookNearby(n)
		c.patience.LeaveSeat()
		if settled() {
			return f, err
		}
	}
	// It may be anywhere, so only a walk can say that it is nowhere.
	w := v.walker.request(namesOnly)
	w.hurry()
	if err := c.patience.For(&w.Task, settled); err != nil {
		return nil, err
	}
	if f == nil && !settled() {
		if err == errUnknown {
			return nil, unix.ESTALE // the walk has forgotten it
		}
		return nil, unix.EAGAIN
	}
	return f, err
}

// dropCoveredName forgets n's name if something is mounted over it. The directory
// still lists n's inode number there, so a walk would go on taking the name for right.
func (v *Volume) dropCoveredName(n *node) {
	l := v.index.firstLink(n)
	if l.parent == nil {
		return
	}
	dir, err := v.openNode(l.parent)
	if err != nil {
		return
	}
	defer dir.release()
	if st, err := disk.StatAt(dir.fd, l.name); err == nil && st.MountRoot {
		v.namespace.Lock()
		defer v.namespace.Unlock()
		v.index.removeLink(n, l)
	}
}

// lookNearby looks for n's inode number in the directory where n was. That finds
// a file that was renamed there, or its successor. If a directory above has
// moved, it looks for that instead.
func (v *Volume) lookNearby(n *node) {
	parent := v.index.firstLink(n).parent
	if parent == nil {
		return
	}
	dir, moved, err := v.reach(parent)
	if err == errMoved {
		v.lookNearby(moved)
	}
	if err != nil {
		return
	}
	defer dir.release()
	// Any failure leaves the file to the walk.
	_ = dir.readEntries(func(e disk.Entry) error {
		if e.Ino == n.ino {
			_, _, _ = v.observe(dir, string(e.Name))
		}
		return nil
	})
}
