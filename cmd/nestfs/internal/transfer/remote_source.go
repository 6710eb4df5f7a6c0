package transfer

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"slices"
	"syscall"

	gonfs "github.com/willscott/go-nfs"

	"github.com/nestfs/nestfs/nfsserver/nfsclient"
)

// maxEmptyPages bounds how often in a row a server may answer a listing with nothing.
const maxEmptyPages = 10

func (d remoteDir) find(name, as string) (found, error) {
	h, a, err := d.lookup(name)
	return d.found(h, a, as), err
}

func (s server) found(h nfsclient.Handle, a nfsclient.Attr, as string) found {
	e := s.entryOf(a)
	e.Path, e.fromVersion3, e.load = as, !s.Has42, func(e *Entry) error { return s.load(h, e) }
	f := found{Entry: e, used: int64(a.Used)}
	if e.Mode.IsRegular() {
		e.live = remoteFile{server: s, handle: h}
	} else if e.Mode.IsDir() {
		f.contents = remoteContents{remoteDir{s, h}, as}
	}
	return f
}

type remoteContents struct {
	remoteDir
	as string
}

func (c remoteContents) list(visit func(found) error) error {
	return c.server.list(c.handle, func(child nfsclient.Entry) error {
		return visit(c.found(child.Handle, child.Attr, path.Join(c.as, child.Name)))
	})
}

// list visits a directory's entries, each with its handle and attributes.
func (s server) list(dir nfsclient.Handle, visit func(nfsclient.Entry) error) error {
	var page []nfsclient.Entry
	for cookie, eof := uint64(0), false; !eof; {
		var err error
		page, eof, err = s.nextPage(dir, cookie, page)
		if err != nil {
			return err
		}
		for _, child := range page {
			cookie = child.Cookie
			switch {
			case child.Name == "." || child.Name == "..":
				continue
			case !isPlainName(child.Name):
				return failedAt(child.Name, errOutside)
			case child.Handle == "" || child.Attr.Type == 0:
				child.Handle, child.Attr, err = remoteDir{s, dir}.lookup(child.Name)
			}
			if err == nil {
				err = visit(child)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// nextPage returns some entries, or the end. A server may send neither, as when all that it had read are deleted.
func (s server) nextPage(
	dir nfsclient.Handle, cookie uint64, spare []nfsclient.Entry,
) (_ []nfsclient.Entry, eof bool, _ error) {
	for range maxEmptyPages {
		page, eof, err := s.ReadDir(dir, cookie, 64<<10, spare[:0])
		if err != nil || eof || len(page) > 0 {
			return page, eof, err
		}
	}
	return nil, false, errors.New("the server neither goes on with the listing nor ends it; look at its log")
}

func (s server) load(h nfsclient.Handle, e *Entry) (err error) {
	switch {
	case e.Mode&fs.ModeSymlink != 0:
		e.Target, err = s.Readlink(h)
	case e.Mode.IsRegular() || e.Mode.IsDir():
		e.xattrs, err = s.Xattrs(h)
	}
	if err == syscall.EOPNOTSUPP {
		return nil
	}
	return orReplaced(err)
}

// List describes the entries of the directory at a place on a server, or else the file there.
func List(p Place) (entries []*Entry, _ error) {
	d := p.dir.(remoteDir)
	add := func(child nfsclient.Entry) (err error) {
		e := d.entryOf(child.Attr)
		e.Path, entries = child.Name, append(entries, e)
		if e.Mode&fs.ModeSymlink != 0 {
			err = d.load(child.Handle, e)
		}
		return err
	}
	h, a, err := d.lookup(p.Name)
	if err == nil && a.Type == gonfs.FileTypeDirectory {
		err = d.list(h, add)
	} else if err == nil {
		err = add(nfsclient.Entry{Name: p.Name, Attr: a, Handle: h})
	}
	slices.SortFunc(entries, func(a, b *Entry) int { return cmp.Compare(a.Path, b.Path) })
	return entries, failedAt(p.Name, err)
}

// IsEmpty reports whether a place on a server has nothing, a directory with no entry, or a file that is one hole.
func IsEmpty(p Place) (bool, error) {
	d := p.dir.(remoteDir)
	h, a, err := d.lookup(p.Name)
	if err == syscall.ENOENT {
		return true, nil
	} else if err != nil || a.Type != gonfs.FileTypeDirectory {
		return a.Used == 0, err
	}
	err = d.list(h, func(nfsclient.Entry) error { return fs.ErrExist })
	if err == fs.ErrExist {
		return false, nil
	}
	return true, err
}
