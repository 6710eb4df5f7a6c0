//go:build linux

package tree

import (
	"strings"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/descriptors"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/index"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/listing"
	"github.com/nestfs/nestfs/nfsserver/internal/wait"
)

// StagingName is where a new file gets its owner before it gets its name. The
// namespace lock means that one such name is enough.
const StagingName = ".nestfs-staging"

// Reserved reports whether a name is the server's own. It ignores letter case, as the file system may.
func (t *Tree) Reserved(dir *index.Node, name string) bool {
	return strings.EqualFold(name, StagingName) || dir == t.Index.Root && strings.EqualFold(name, t.Hidden)
}

// RemoveStaging removes what a crash left. The caller holds the namespace lock.
func RemoveStaging(dirFD int) bool {
	return unix.Unlinkat(dirFD, StagingName, 0) == nil || unix.Unlinkat(dirFD, StagingName, unix.AT_REMOVEDIR) == nil
}

// Child describes a name in a directory, and makes sure that its Ref is in the index.
func (t *Tree) Child(dir *descriptors.File, name string) (inode.Entry, error) {
	n, st, err := t.Observe(dir, name)
	if err != nil {
		return inode.Entry{}, err
	}
	return inode.Entry{Ref: n.Ref(), Attr: t.ShownAttr(&st)}, nil
}

// Describe returns what a name leads to. Unless it is to be kept, it is put in scratch.
func (t *Tree) Describe(
	dir *descriptors.File, n *listing.Name, keep bool, scratch *listing.CachedEntry,
) (*inode.Entry, error) {
	epoch := t.Clock.Epoch.Load()
	if c := n.Cached.Load(); c != nil && c.Epoch == epoch && !t.Changes.TouchedSince(c.Ref.Ino, c.Moment) {
		return &c.Entry, nil
	}
	moment := t.Changes.Now()
	entry, err := t.Child(dir, n.Name)
	if err != nil {
		return nil, err
	}
	*scratch = listing.CachedEntry{Entry: entry, Epoch: epoch, Moment: moment}
	if keep {
		n.Cached.Store(new(*scratch))
	}
	return &scratch.Entry, nil
}

// Dot resolves "." and ".." in the index, where the root is its own parent. It returns the file's id too.
func (t *Tree) Dot(dir *index.Node, name string) (_ inode.Ref, fileID uint64) {
	if parent := t.Index.FirstLink(dir).Parent; name == ".." && parent != nil {
		dir = parent
	}
	if dir == t.Index.Root {
		return inode.Root, rootFileID
	}
	return dir.Ref(), t.fileID(dir.Ino)
}

// largeDir is the size in bytes from which reading a directory counts as waiting.
const largeDir = 32 << 10

// Listing returns a directory's names. It reads them if need be, or waits for
// the call that is reading them.
func (t *Tree) Listing(dir *descriptors.File, a *inode.Attr, resuming bool, p wait.Patience) (*listing.Listing, error) {
	l, isNew := t.Listings.Get(dir.Node, a.Ctime, resuming), false
	if l == nil {
		var err error
		l, isNew, err = t.startListing(dir, resuming)
		if err != nil {
			return nil, err
		}
	}
	if !isNew {
		return l, p.For(&l.Task, nil)
	}
	if a.Size >= largeDir {
		p.WillWait()
	}
	return l, t.Listings.Load(l, func(add func(string)) error {
		return dir.ReadEntries(func(e disk.Entry) error {
			if name := string(e.Name); !t.Reserved(dir.Node, name) {
				add(name)
			}
			return nil
		})
	})
}

// startListing enters a listing in the cache between two changes, so that it
// hears of all that its ctime does not cover. If it is new, the caller loads it.
func (t *Tree) startListing(dir *descriptors.File, resuming bool) (l *listing.Listing, isNew bool, err error) {
	t.Namespace.Lock()
	defer t.Namespace.Unlock()
	st, err := t.statOf(dir)
	if err != nil {
		return nil, false, err
	}
	if l := t.Listings.Get(dir.Node, st.Ctime, resuming); l != nil {
		return l, false, nil
	}
	return t.Listings.Start(t.Index.Root, dir.Node, st.Ctime), true, nil
}
