//go:build linux

package volume

import (
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

// A root is the directory at a volume's path. A restore can put another one there.
type root struct {
	dir string
	id  atomic.Pointer[rootID]

	// mu is held to open the path, so that a replacement is dealt with once,
	// and before anything in the new directory is seen.
	mu sync.Mutex
}

// A rootID tells a root from a copy of it.
type rootID struct {
	ino, device uint64
	// salt is mixed into each generation, which makes the Refs of a copied
	// directory stale rather than wrong.
	salt uint32
}

func (r *root) init(dir string, source disk.Source) error {
	r.dir = dir
	fd, id, err := r.open(source)
	if err != nil {
		return err
	}
	r.id.Store(&id)
	return unix.Close(fd)
}

// open opens and identifies whatever is at the path now.
func (r *root) open(source disk.Source) (int, rootID, error) {
	fd, err := disk.OpenDir(r.dir)
	if err != nil {
		return -1, rootID{}, err
	}
	var hash uint32
	st, err := disk.StatAt(fd, "")
	if err == nil {
		hash, err = source.Hash(fd, "", &st)
	}
	if err != nil {
		unix.Close(fd)
		return -1, rootID{}, err
	}
	return fd, rootID{st.Ino, st.Device, hash ^ uint32(st.Ino*0x9e3779b97f4a7c15>>32)}, nil
}

// isOnOtherMount reports whether a file lies on another mount or subvolume, where
// inode numbers start again. On overlayfs only directories are sure to share
// the root's device.
func (r *root) isOnOtherMount(st *disk.Stat) bool {
	return st.MountRoot || st.IsDir() && st.Device != r.id.Load().device
}

const rootFileID = 1

// fileID hides the root's inode number, which a restore changes. It swaps
// that number with 1, so that no two files share an id.
func (r *root) fileID(ino uint64) uint64 {
	rootIno := r.id.Load().ino
	switch ino {
	case rootIno:
		return rootFileID
	case rootFileID:
		return rootIno
	}
	return ino
}

// shownAttr returns the attributes that callers see.
func (v *Volume) shownAttr(st *disk.Stat) inode.Attr {
	a := st.Attr
	a.Ino = v.root.fileID(a.Ino)
	ino := st.Ino
	if a.Ino == rootFileID {
		ino = inode.Root.Ino
	}
	a.Version = v.changes.versions.of(ino, a.Ctime)
	return a
}

// openRoot opens the directory that is at the volume's path now.
func (v *Volume) openRoot() (*file, error) {
	v.root.mu.Lock()
	defer v.root.mu.Unlock()
	fd, id, err := v.root.open(v.source)
	if err == unix.ENOENT {
		return nil, unix.ESTALE
	}
	if err != nil {
		return nil, v.pool.descriptors.freeIfExhausted(err)
	}
	if id != *v.root.id.Load() {
		v.startOver(id)
	}
	return v.pool.descriptors.insert(v, v.index.root, fd, false), nil
}

// startOver takes a new root just as a restart would, so that the Refs given
// out from now on outlive the next restart.
func (v *Volume) startOver(id rootID) {
	v.log.Info("the volume's directory was replaced; handles of its old files are stale")
	v.pool.descriptors.retire(v.index.root)
	v.pool.listings.evict(func(l *listing) bool { return l.volume == v })
	for _, n := range v.index.collect(func(*node) bool { return true }) {
		v.forget(n)
	}
	v.root.id.Store(&id)
	v.walker.invalidate(func() {
		v.index.setComplete(false)
		v.ledger.setUncounted()
	})
}
