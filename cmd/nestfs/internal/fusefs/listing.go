//go:build linux

package fusefs

import (
	"slices"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/hardclient"
	"github.com/nestfs/nestfs/nfsserver/nfsclient"
)

const (
	// pageSize is that of a reply to READDIR. The kernel takes a page in several requests.
	pageSize = 64 << 10
	// The offset after an entry is its cookie. No cookie is as low as those of the dots.
	afterDot, afterDots = 1, 2
)

// A listing is an open directory. The kernel makes one request of it at a time.
type listing struct {
	dir  *node
	user hardclient.User

	// page has the entries after the offset from, unless that is 0.
	page    []nfsclient.Entry
	from    uint64
	isLast  bool
	askedAt instant
}

func (fs *fileSystem) OpenDir(cancel <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	r := fs.begin(cancel, &in.InHeader)
	defer r.end()
	dir := fs.node(in.NodeId)
	// Only here does ESTALE make the kernel look for a directory that has taken this one's place.
	if _, err := r.askAbout(dir); err != nil {
		return r.statusOf(err)
	}
	l := &listing{dir: dir, user: r.userFor(dir)}
	fs.locked(func() {
		out.Fh = fs.nextNumber()
		fs.listings[out.Fh] = l
	})
	return fuse.OK
}

func (fs *fileSystem) ReleaseDir(in *fuse.ReleaseIn) {
	fs.locked(func() { delete(fs.listings, in.Fh) })
}

// FsyncDir has nothing to do, as a server stores each change of a directory before it answers.
func (*fileSystem) FsyncDir(<-chan struct{}, *fuse.FsyncIn) fuse.Status { return fuse.OK }

func (fs *fileSystem) ReadDirPlus(cancel <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	r := fs.begin(cancel, &in.InHeader)
	defer r.end()
	var l *listing
	fs.locked(func() { l = fs.listings[in.Fh] })
	if in.Offset == 0 {
		l.from = 0 // a listing that starts again must be a new one
	}
	entries, err := l.after(r, max(in.Offset, afterDots))
	if err != nil {
		return r.statusOf(err)
	}
	fs.mu.Lock()
	defer fs.mu.Unlock()
	l.dir.usedAt = now()
	l.addDots(in.Offset, out)
	for _, e := range entries {
		if fs.isHidden(e.Name) {
			continue
		}
		found := out.AddDirLookupEntry(fuse.DirEntry{
			Name: e.Name, Off: e.Cookie, Ino: e.Attr.Fileid, Mode: formatByType[e.Attr.Type],
		})
		if found == nil {
			break
		}
		fs.describeListed(l, e, found)
	}
	return fuse.OK
}

func (l *listing) addDots(offset uint64, out *fuse.DirEntryList) {
	parent := l.dir
	if len(l.dir.names) > 0 {
		parent = l.dir.names[0].dir
	}
	if offset < afterDot {
		out.AddDirLookupEntry(fuse.DirEntry{Name: ".", Off: afterDot, Ino: l.dir.attr.Fileid, Mode: unix.S_IFDIR})
	}
	if offset < afterDots {
		out.AddDirLookupEntry(fuse.DirEntry{Name: "..", Off: afterDots, Ino: parent.attr.Fileid, Mode: unix.S_IFDIR})
	}
}

// after returns entries that follow an offset. Unless the directory ends with them, one of them is not hidden.
func (l *listing) after(r *request, offset uint64) ([]nfsclient.Entry, error) {
	for {
		i := slices.IndexFunc(l.page, func(e nfsclient.Entry) bool { return e.Cookie == offset })
		if rest := l.page[i+1:]; l.from == offset || l.from != 0 && i >= 0 {
			if l.isLast || slices.ContainsFunc(rest, func(e nfsclient.Entry) bool { return !r.fs.isHidden(e.Name) }) {
				return rest, nil
			}
			if len(rest) > 0 {
				offset = rest[len(rest)-1].Cookie
			}
		}
		if err := l.read(r, offset); err != nil {
			return nil, err
		}
	}
}

func (l *listing) read(r *request, offset uint64) (err error) {
	cookie := offset
	if offset == afterDots {
		cookie = 0
	}
	l.from, l.askedAt = 0, now()
	l.page, l.isLast, err = r.fs.client.As(r.ctx, l.user).ReadDir(l.dir.handle, cookie, pageSize, l.page[:0])
	if err == nil {
		l.from = offset
	}
	return err
}

// describeListed spares the kernel a lookup, if what was listed is sure to hold still. The caller holds mu.
func (fs *fileSystem) describeListed(l *listing, e nfsclient.Entry, out *fuse.EntryOut) {
	believed := believeFor - l.askedAt.age()
	hasRoom := len(fs.byID) < maxListedNodes || fs.byHandle[e.Handle] != nil
	if e.Handle == "" || believed <= 0 || l.dir.namesChangedAt >= l.askedAt || !hasRoom {
		return
	}
	n := fs.give(e.Handle)
	n.learn(e.Attr, l.askedAt)
	valid := n.validFor()
	if valid == 0 || n.growing != nil {
		fs.forget(n, 1)
		return
	}
	l.dir.bind(e.Name, n)
	out.NodeId, out.Attr = n.id, n.show(n.attr)
	out.SetAttrTimeout(valid)
	out.SetEntryTimeout(believed)
}
