//go:build linux

package volume

import (
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

// A listing that has had to read manyReads files' attributes counts as slow.
const manyReads = 32

// A DirEntry is one name in a directory.
type DirEntry struct {
	Name string
	// Cookie resumes the listing after this name and all others that share it.
	Cookie uint64
	Ino    uint64
	// Entry is nil if the caller may only know the name. It is valid only during the visit.
	Entry *inode.Entry
}

// A cachedEntry serves for its epoch, unless we change the file.
type cachedEntry struct {
	inode.Entry
	epoch  int64
	moment moment // from before the attributes were read
}

// ReadDir passes visit the entries that follow a cookie, until it returns
// false. Cookie 0 is the start. Attributes may be an epoch behind changes that
// were not made through this volume.
func (c Call) ReadDir(ref inode.Ref, cookie uint64, visit func(DirEntry) bool) (attr inode.Attr, eof bool, err error) {
	v := c.volume
	dir, attr, err := c.openAndStat(ref)
	if err != nil {
		return attr, false, err
	}
	defer dir.release()
	if err := c.caller.checkDir(&attr, MayRead); err != nil {
		return attr, false, err
	}
	l, err := c.listing(dir, &attr, cookie != 0)
	if err != nil {
		return attr, false, err
	}
	for ; cookie < firstCookie-1; cookie++ {
		name := ".."[:cookie+1]
		ino := uint64(rootFileID)
		if n := v.dotNode(dir.node, name); n != v.index.root {
			ino = v.root.fileID(n.ino)
		}
		if !visit(DirEntry{Name: name, Cookie: cookie + 1, Ino: ino}) {
			return attr, false, nil
		}
	}
	searchable := c.caller.granted(&attr)&MayExec != 0
	eof, err = c.visitNames(dir, l, cookie, searchable, visit)
	if eof {
		v.pool.listings.finish(l)
	}
	return attr, eof, err
}

func (c Call) visitNames(
	dir *file, l *listing, cookie uint64, searchable bool, visit func(DirEntry) bool,
) (eof bool, err error) {
	var room [128]*listedName
	var scratch cachedEntry
	keep, reads := l.keepsAttrs.Load(), 0
	for batch := l.after(cookie, room[:0]); len(batch) > 0; batch = l.after(cookie, room[:0]) {
		for _, n := range batch {
			cookie = n.cookie
			entry, err := c.volume.describe(dir, n, keep, &scratch)
			if entry == &scratch.Entry { // it was not cached
				reads++
				if reads == manyReads {
					c.willBeSlow()
				}
			}
			out := DirEntry{Name: n.name, Cookie: n.cookie}
			switch {
			case err == unix.ENOENT:
				continue
			case err == unix.EAGAIN:
				return false, err
			case err != nil:
				out.Ino = n.cookie // a mount point, say: it has a name, at least
			case searchable:
				out.Ino, out.Entry = entry.Attr.Ino, entry
			default:
				out.Ino = entry.Attr.Ino
			}
			if !visit(out) {
				return false, nil
			}
		}
	}
	return true, nil
}

// describe returns what a name leads to. Unless it is to be kept, it is put in scratch.
func (v *Volume) describe(dir *file, n *listedName, keep bool, scratch *cachedEntry) (*inode.Entry, error) {
	epoch := v.pool.clock.epoch.Load()
	if c := n.cached.Load(); c != nil && c.epoch == epoch && !v.changes.touchedSince(c.Ref.Ino, c.moment) {
		return &c.Entry, nil
	}
	moment := v.changes.now()
	entry, err := v.child(dir, n.name)
	if err != nil {
		return nil, err
	}
	*scratch = cachedEntry{entry, epoch, moment}
	if keep {
		n.cached.Store(new(*scratch))
	}
	return &scratch.Entry, nil
}
