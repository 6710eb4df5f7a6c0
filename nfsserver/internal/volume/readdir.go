//go:build linux

package volume

import (
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/descriptors"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/listing"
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

// ReadDir passes visit the entries that follow a cookie, until it returns
// false. Cookie 0 is the start. Attributes may be an epoch behind changes that
// were not made through this volume.
func (c Call) ReadDir(ref inode.Ref, cookie uint64, visit func(DirEntry) bool) (attr inode.Attr, eof bool, err error) {
	v := c.volume
	dir, attr, err := c.openAndStat(ref)
	if err != nil {
		return attr, false, err
	}
	defer dir.Release()
	if err := c.caller.checkDir(&attr, MayRead); err != nil {
		return attr, false, err
	}
	l, err := v.tree.Listing(dir, &attr, cookie != 0, c.patience)
	if err != nil {
		return attr, false, err
	}
	for ; cookie < listing.FirstCookie-1; cookie++ {
		name := ".."[:cookie+1]
		_, ino := v.tree.Dot(dir.Node, name)
		if !visit(DirEntry{Name: name, Cookie: cookie + 1, Ino: ino}) {
			return attr, false, nil
		}
	}
	searchable := c.caller.granted(&attr)&MayExec != 0
	eof, err = c.visitNames(dir, l, cookie, searchable, visit)
	if eof {
		v.pool.listings.Finish(l)
	}
	return attr, eof, err
}

func (c Call) visitNames(
	dir *descriptors.File, l *listing.Listing, cookie uint64, searchable bool, visit func(DirEntry) bool,
) (eof bool, err error) {
	var room [128]*listing.Name
	var scratch listing.CachedEntry
	keep, reads := l.KeepsAttrs.Load(), 0
	for batch := l.After(cookie, room[:0]); len(batch) > 0; batch = l.After(cookie, room[:0]) {
		for _, n := range batch {
			cookie = n.Cookie
			entry, err := c.volume.tree.Describe(dir, n, keep, &scratch)
			if entry == &scratch.Entry { // it was not cached
				reads++
				if reads == manyReads {
					c.willBeSlow()
				}
			}
			out := DirEntry{Name: n.Name, Cookie: n.Cookie}
			switch {
			case err == unix.ENOENT:
				continue
			case err == unix.EAGAIN:
				return false, err
			case err != nil:
				out.Ino = n.Cookie // a mount point, say: it has a name, at least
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
