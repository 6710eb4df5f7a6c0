//go:build linux

// Package tree finds a volume's files by their Refs, and keeps the index and the
// ledger in line with the disk. It knows nothing of callers or their permissions.
//
// # Finding a file
//
// A Ref is opened one name at a time from the root, following no symlink and
// crossing no mount, and then checked, so a wrong index can make a call fail but
// cannot send it astray. Far down a tree, a directory is opened as the ".." of an
// open one, and checked in the same way.
//
// The index holds only what this process has seen, and a walk completes it while
// calls go on. Until then, a Ref that the index lacks is looked up in the stored
// index, which only says where to look. Failing that, the call waits until the
// walk finds the file. A Ref is stale only if its file was seen to be deleted,
// or another file has its inode number, or a whole walk did not find it.
//
// When a name proves wrong because someone changed the disk directly, the call
// looks through that one directory. If that settles nothing, a walk starts at once.
//
// # Locks
//
// Tree.Namespace comes before Tree.rootMu, and both before the locks of the
// packages below, but for descriptors.File.Changing. Reading a directory holds none.
package tree

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/clock"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/descriptors"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/index"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/indexfile"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/listing"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/walker"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/ledger"
)

// A Config describes a tree.
type Config struct {
	Dir, Hidden, IndexFile string // as in volume.Config
	Source                 disk.Source
	Traits                 disk.Traits
	Limit                  int64
	Log                    *slog.Logger

	// All trees of a process share these.
	Clock       *clock.Clock
	Descriptors *descriptors.Cache
	Listings    *listing.Cache
	WalkTurns   chan struct{}
	FailureLog  *rate.Sometimes
}

// A Tree is one volume's directory tree.
type Tree struct {
	Config
	Index   *index.Index
	Ledger  ledger.Ledger
	Changes clock.Changes
	Files   descriptors.Group
	Walker  *walker.Walker
	Saver   indexfile.Saver

	// Namespace makes a change of names and its update of the index one step.
	Namespace sync.Mutex

	// rootMu is held to open the path, so that a replaced root is dealt with once,
	// and before anything in the new directory is seen.
	rootMu sync.Mutex
	rootID atomic.Pointer[rootID]
}

// New returns the tree in a directory. If no stored index gives its use, a walk in the background counts it.
func New(c Config) (*Tree, error) {
	t := &Tree{Config: c, Index: index.New(c.IndexFile != "")}
	fd, id, err := t.identifyRoot()
	if err == nil {
		err = unix.Close(fd)
	}
	if err != nil {
		return nil, fmt.Errorf("identify %s: %w", c.Dir, err)
	}
	t.rootID.Store(&id)
	t.Files = descriptors.Group{Cache: c.Descriptors, Failed: func(action string, err error) {
		t.report(slog.LevelError, "the disk failed; clients will send unsynced data again",
			slog.String("action", action), slog.Any("error", err))
	}}
	t.Files.Verifier.Store(rand.Uint64())
	t.Ledger.SetLimit(c.Limit)
	t.Walker = walker.New(t.survey, t.walked, c.Clock, c.WalkTurns)
	t.Saver = indexfile.Saver{
		Path: c.IndexFile, Index: t.Index, Ledger: &t.Ledger, Clock: c.Clock,
		RootSalt: func() uint32 { return t.rootID.Load().salt },
		Failed: func(err error) {
			t.report(slog.LevelWarn, "cannot store the volume's index; the next start may be slower",
				slog.Any("error", err))
		},
	}
	if stored := t.Saver.Load(); stored.Set {
		t.Ledger.SetEstimate(stored.Value)
	} else {
		t.Walker.Join()
	}
	return t, nil
}

// report logs a failure, unless one was logged lately: a full disk must not fill the log as well.
func (t *Tree) report(level slog.Level, message string, attrs ...slog.Attr) {
	t.FailureLog.Do(func() { t.Log.LogAttrs(context.Background(), level, message, attrs...) })
}

// A rootID tells a root from a copy of it.
type rootID struct {
	ino, device uint64
	// salt is mixed into each generation, which makes the Refs of a copied
	// directory stale rather than wrong.
	salt uint32
}

// identifyRoot opens and identifies whatever is at the path now. A restore can put another directory there.
func (t *Tree) identifyRoot() (int, rootID, error) {
	fd, err := disk.OpenDir(t.Dir)
	if err != nil {
		return -1, rootID{}, err
	}
	var hash uint32
	st, err := disk.StatAt(fd, "")
	if err == nil {
		hash, err = t.Source.Hash(fd, "", &st)
	}
	if err != nil {
		unix.Close(fd)
		return -1, rootID{}, err
	}
	return fd, rootID{st.Ino, st.Device, hash ^ uint32(st.Ino*0x9e3779b97f4a7c15>>32)}, nil
}

// IsOnOtherMount reports whether a file lies on another mount or subvolume, where
// inode numbers start again. On overlayfs only directories are sure to share
// the root's device.
func (t *Tree) IsOnOtherMount(st *disk.Stat) bool {
	return st.MountRoot || st.IsDir() && st.Device != t.rootID.Load().device
}

const rootFileID = 1

// fileID hides the root's inode number, which a restore changes. It swaps
// that number with 1, so that no two files share an id.
func (t *Tree) fileID(ino uint64) uint64 {
	rootIno := t.rootID.Load().ino
	switch ino {
	case rootIno:
		return rootFileID
	case rootFileID:
		return rootIno
	}
	return ino
}

// ShownAttr returns the attributes that callers see.
func (t *Tree) ShownAttr(st *disk.Stat) inode.Attr {
	a := st.Attr
	a.Ino = t.fileID(a.Ino)
	ino := st.Ino
	if a.Ino == rootFileID {
		ino = inode.Root.Ino
	}
	a.Version = t.Changes.Version(ino, a.Ctime)
	return a
}

// openRoot opens the directory that is at the volume's path now.
func (t *Tree) openRoot() (*descriptors.File, error) {
	t.rootMu.Lock()
	defer t.rootMu.Unlock()
	fd, id, err := t.identifyRoot()
	if err == unix.ENOENT {
		return nil, unix.ESTALE
	}
	if err != nil {
		return nil, t.Descriptors.FreeIfExhausted(err)
	}
	if id != *t.rootID.Load() {
		t.startOver(id)
	}
	return t.Files.Insert(t.Index.Root, fd, false), nil
}

// startOver takes a new root just as a restart would, so that the Refs given
// out from now on outlive the next restart.
func (t *Tree) startOver(id rootID) {
	t.Log.Info("the volume's directory was replaced; handles of its old files are stale")
	t.Descriptors.Retire(t.Index.Root)
	t.Listings.DropAll(t.Index.Root)
	for _, n := range t.Index.Collect(func(*index.Node) bool { return true }) {
		t.forget(n)
	}
	t.rootID.Store(&id)
	t.Walker.Invalidate(func() {
		t.Index.SetComplete(false)
		t.Ledger.SetUncounted()
	})
}

// Device returns the device that the root is on.
func (t *Tree) Device() uint64 { return t.rootID.Load().device }

// Attr returns an open file's attributes as callers see them, or ESTALE if it has been deleted.
func (t *Tree) Attr(f *descriptors.File) (inode.Attr, error) {
	st, err := t.statOf(f)
	if err != nil {
		return inode.Attr{}, err
	}
	return t.ShownAttr(&st), nil
}

func (t *Tree) statOf(f *descriptors.File) (disk.Stat, error) {
	st, err := disk.StatAt(f.FD, "")
	if err == unix.ENOENT || err == nil && st.Nlink == 0 {
		t.forgetDeleted(f.Node)
		return disk.Stat{}, unix.ESTALE
	}
	return st, err
}
