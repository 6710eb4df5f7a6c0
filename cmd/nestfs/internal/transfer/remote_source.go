package transfer

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"syscall"

	gonfs "github.com/willscott/go-nfs"

	"github.com/nestfs/nestfs/nfsserver/nfsclient"
)

type remoteSource struct {
	dir      remoteDir
	name, as string
	links    hardLinks
}

func (d remoteDir) source(name, as string) Source {
	return &remoteSource{d, name, as, hardLinks{job: d.job}}
}

func (*remoteSource) isStream() bool { return false }

func (s *remoteSource) walk(_ context.Context, visit func(*Entry) error) error {
	h, a, err := s.dir.lookup(s.name)
	if err != nil {
		return failedAt(s.name, err)
	}
	if !s.dir.has42 {
		s.dir.job.warn(s.as, "the server's NFSv4.2 is off, so any extended attributes are dropped")
	}
	return s.visitTree(h, a, s.as, 0, visit)
}

func (s *remoteSource) visitTree(
	h nfsclient.Handle, a nfsclient.Attr, as string, depth int, visit func(*Entry) error,
) error {
	e := entryOf(a)
	e.Path = as
	if !s.dir.has42 && mayBeClamped(e.Mtime) {
		s.dir.job.warn(as, "the server's NFSv4.2 is off, so dates that come out as 1970 or 2106 may lie beyond those")
	}
	s.links.mark(e, fileID{a.FSID, a.Fileid}, uint64(a.Nlink))
	if e.SameAs == "" {
		e.load = func() error { return s.dir.load(h, e) }
		if e.Mode.IsRegular() {
			e.live = remoteFile{Session: s.dir.Session, handle: h}
		}
	}
	if err := visit(e); err != nil || a.Type != gonfs.FileTypeDirectory {
		return err
	} else if depth == maxDepth {
		return failedAt(as, errTooDeep)
	}
	return failedAt(as, s.dir.list(h, func(child nfsclient.Entry) error {
		return s.visitTree(child.Handle, child.Attr, path.Join(as, child.Name), depth+1, visit)
	}))
}

// list visits a directory's entries, each with its handle and attributes.
func (s *Session) list(dir nfsclient.Handle, visit func(nfsclient.Entry) error) error {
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
func (s *Session) nextPage(
	dir nfsclient.Handle, cookie uint64, spare []nfsclient.Entry,
) (page []nfsclient.Entry, eof bool, _ error) {
	for range maxTries {
		err := s.do(func(c *nfsclient.Client) (err error) {
			page, eof, err = c.ReadDir(dir, cookie, 64<<10, spare[:0])
			return err
		})
		if err != nil || eof || len(page) > 0 {
			return page, eof, err
		}
	}
	return nil, false, errors.New("the server neither goes on with the listing nor ends it; look at its log")
}

func (s *Session) load(h nfsclient.Handle, e *Entry) (err error) {
	switch {
	case e.Mode&fs.ModeSymlink != 0:
		e.Target, err = ask(s, func(c *nfsclient.Client) (string, error) { return c.Readlink(h) })
	case e.Mode.IsRegular() || e.Mode.IsDir():
		e.Xattrs, err = ask(s, func(c *nfsclient.Client) (map[string][]byte, error) { return c.Xattrs(h) })
	}
	if err == syscall.EOPNOTSUPP {
		return nil
	}
	return orReplaced(err)
}
