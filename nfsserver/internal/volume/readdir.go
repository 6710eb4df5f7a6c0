//go:build linux

package volume

import "golang.org/x/sys/unix"

// A DirEntry is one name in a directory.
type DirEntry struct {
	Name string
	// Cookie resumes the listing after this name and all others that share it.
	Cookie uint64
	Ino    uint64
	// Entry is nil if the caller may only know the name.
	Entry *Entry
}

// ReadDir passes visit the entries that follow a cookie, until it returns
// false. Cookie 0 is the start. Attributes may be an epoch behind changes that
// were not made through this volume.
func (v *Volume) ReadDir(cred Cred, ref Ref, cookie uint64, visit func(DirEntry) bool) (attr Attr, eof bool, err error) {
	if err := v.awaitIndex(); err != nil {
		return attr, false, err
	}
	dir, st, err := v.acquireStat(ref)
	if err != nil {
		return attr, false, err
	}
	defer dir.release()
	attr = v.public(&st)
	c := v.caller(cred)
	if err := c.checkDir(&attr, MayRead); err != nil {
		return attr, false, err
	}
	l, err := v.listing(dir, &attr, cookie != 0)
	if err != nil {
		return attr, false, err
	}
	for ; cookie < firstCookie-1; cookie++ {
		name := ".."[:cookie+1]
		ino := uint64(1)
		if n := v.dotNode(dir.node, name); n != v.root {
			ino = v.fileID(n.ino)
		}
		if !visit(DirEntry{Name: name, Cookie: cookie + 1, Ino: ino}) {
			return attr, false, nil
		}
	}
	searchable := c.granted(&attr)&MayExec != 0
	var room [128]*listedName
	for {
		batch, total := l.after(cookie, room[:0])
		if len(batch) == 0 {
			return attr, true, nil
		}
		for _, n := range batch {
			cookie = n.cookie
			entry, err := v.describe(dir, n, total <= maxListedWithAttrs)
			out := DirEntry{Name: n.name, Cookie: n.cookie}
			switch {
			case err == unix.ENOENT:
				continue
			case err == unix.EAGAIN:
				return attr, false, err
			case err != nil:
				out.Ino = n.cookie // a mount point, say: it has a name, at least
			case searchable:
				out.Ino, out.Entry = entry.Attr.Ino, entry
			default:
				out.Ino = entry.Attr.Ino
			}
			if !visit(out) {
				return attr, false, nil
			}
		}
	}
}

func (v *Volume) describe(dir *file, n *listedName, keep bool) (*Entry, error) {
	epoch := v.pool.epoch.Load()
	if c := n.cached.Load(); c != nil && c.epoch == epoch && !v.changes.touchedSince(c.Ref.Ino, c.moment) {
		return &c.Entry, nil
	}
	c := &cachedEntry{epoch: epoch, moment: v.changes.now.Load()}
	var err error
	if c.Entry, err = v.child(dir, n.name); err != nil {
		return nil, err
	}
	if keep {
		n.cached.Store(c)
	}
	return &c.Entry, nil
}
