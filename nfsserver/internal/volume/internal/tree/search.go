//go:build linux

package tree

import (
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/descriptors"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/index"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/indexfile"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/walker"
	"github.com/nestfs/nestfs/nfsserver/internal/wait"
)

// maxStoredDepth bounds a path in the stored index, which may even hold a loop.
const maxStoredDepth = 256

// openUnknown opens a file that the index has not reached yet.
func (t *Tree) openUnknown(ref inode.Ref, p wait.Patience) (*descriptors.File, error) {
	p.WillWait()
	stored, err := t.Saver.Reader()
	if err == nil {
		t.findStored(stored, ref.Ino, maxStoredDepth)
		stored.Close()
	}
	known := func() bool {
		_, err := t.Index.Find(ref)
		return err != index.ErrUnknown
	}
	if !known() {
		w := t.Walker.Join()
		// Once it is counted, a volume is incomplete only where the disk failed,
		// and made-up Refs must not keep it walking.
		if !t.Ledger.IsCounted() {
			w.Hurry()
		}
		if err := p.For(&w.Task, known); err != nil {
			return nil, err
		}
	}
	f, err := t.openRef(ref)
	switch err {
	case index.ErrUnknown:
		return nil, unix.ESTALE
	case index.ErrMoved:
		return t.openMoved(ref, p)
	}
	return f, err
}

// findStored looks for an inode where the stored index says that it was. What it
// finds on the way is observed like anything else, so a wrong entry does no harm.
func (t *Tree) findStored(stored *indexfile.Reader, ino uint64, depth int) *index.Node {
	if n := t.Index.WithIno(ino); n != nil || depth == 0 {
		return n
	}
	e, found := stored.Find(ino)
	if !found {
		return nil
	}
	parent := t.findStored(stored, e.Parent, depth-1)
	if parent == nil {
		return nil
	}
	if dir, err := t.openRef(parent.Ref()); err == nil {
		_, _, _ = t.Observe(dir, e.Name) // a failure leaves the file to the walk
		dir.Release()
	}
	return t.Index.WithIno(ino)
}

// openMoved opens a file that was moved or deleted directly on the disk.
func (t *Tree) openMoved(ref inode.Ref, p wait.Patience) (f *descriptors.File, err error) {
	settled := func() bool {
		f, err = t.openRef(ref)
		return err != index.ErrMoved && err != index.ErrUnknown
	}
	n := t.Index.WithIno(ref.Ino)
	seated := false
	if n != nil {
		t.dropCoveredName(n)
		seated = p.TakeSeat()
	}
	if seated {
		t.lookNearby(n)
		p.LeaveSeat()
		if settled() {
			return f, err
		}
	}
	// It may be anywhere, so only a walk can say that it is nowhere.
	w := t.Walker.Request(walker.NamesOnly)
	w.Hurry()
	if err := p.For(&w.Task, settled); err != nil {
		return nil, err
	}
	if f == nil && !settled() {
		if err == index.ErrUnknown {
			return nil, unix.ESTALE // the walk has forgotten it
		}
		return nil, unix.EAGAIN
	}
	return f, err
}

// dropCoveredName forgets n's name if something is mounted over it. The directory
// still lists n's inode number there, so a walk would go on taking the name for right.
func (t *Tree) dropCoveredName(n *index.Node) {
	l := t.Index.FirstLink(n)
	if l.Parent == nil {
		return
	}
	dir, err := t.openNode(l.Parent)
	if err != nil {
		return
	}
	defer dir.Release()
	if st, err := disk.StatAt(dir.FD, l.Name); err == nil && st.MountRoot {
		t.Namespace.Lock()
		defer t.Namespace.Unlock()
		t.Index.RemoveLink(n, l)
	}
}

// lookNearby looks for n's inode number in the directory where n was. That finds
// a file that was renamed there, or its successor. If a directory above has
// moved, it looks for that instead.
func (t *Tree) lookNearby(n *index.Node) {
	parent := t.Index.FirstLink(n).Parent
	if parent == nil {
		return
	}
	dir, moved, err := t.reach(parent)
	if err == index.ErrMoved {
		t.lookNearby(moved)
	}
	if err != nil {
		return
	}
	defer dir.Release()
	// Any failure leaves the file to the walk.
	_ = dir.ReadEntries(func(e disk.Entry) error {
		if e.Ino == n.Ino {
			_, _, _ = t.Observe(dir, string(e.Name))
		}
		return nil
	})
}
