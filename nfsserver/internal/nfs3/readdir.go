//go:build linux

package nfs3

import (
	gonfs "github.com/willscott/go-nfs"

	"github.com/nestfs/nestfs/nfsserver/internal/volume"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
)

const (
	maxListingReply = 256 << 10
	// listingHeader is the status, the directory's attributes and the verifier.
	listingHeader = 4 + 4 + attrSize + 8
	// listingTrailer is the end of the list and the eof flag.
	listingTrailer = 8
	// maxEntry is the size of the longest entryplus3.
	maxEntry = 512
)

// readdir is READDIR and READDIRPLUS. Cookies are always valid, so the
// verifier is neither set nor checked. Like other servers, it heeds only the
// size of the whole reply, and not dircount.
func (r *request) readdir() error {
	plus := r.Procedure == uint32(gonfs.NFSProcedureReadDirPlus)
	cookie, _, count := r.Args.Uint64(), r.Args.Uint64(), r.Args.Uint32()
	if plus {
		count = r.Args.Uint32()
	}
	if err := r.Args.Err(); err != nil {
		return err
	}
	size := int(min(count, maxListingReply))
	if err := r.Grow(max(size, listingHeader) + maxEntry); err != nil {
		return err
	}
	start := len(r.Reply.Buf)
	first, limit := start+listingHeader, start+size-listingTrailer
	r.Reply.Buf = r.Reply.Buf[:first]

	// Names that share a cookie go in one reply, or the later ones would be skipped.
	group, last := first, cookie
	dir, eof, err := r.volume.ReadDir(r.ref, cookie, func(e volume.DirEntry) bool {
		if e.Cookie != last {
			group, last = len(r.Reply.Buf), e.Cookie
		}
		r.entry(e, plus)
		if len(r.Reply.Buf) > limit {
			r.Reply.Buf = r.Reply.Buf[:group]
			return false
		}
		return true
	})
	end := len(r.Reply.Buf)
	r.Reply.Buf = r.Reply.Buf[:start]
	if err != nil {
		return err
	}
	if end == first && !eof {
		return wire.ErrTooSmall
	}
	r.status(nil)
	r.postOpAttr(&dir)
	r.Reply.Uint64(0)
	r.Reply.Buf = r.Reply.Buf[:end]
	r.Reply.Bool(false)
	r.Reply.Bool(eof)
	return nil
}

func (r *request) entry(e volume.DirEntry, plus bool) {
	r.Reply.Bool(true)
	r.Reply.Uint64(e.Ino)
	r.Reply.Text(e.Name)
	r.Reply.Uint64(e.Cookie)
	switch {
	case plus && e.Entry != nil:
		r.postOpAttr(&e.Entry.Attr)
		r.Reply.Bool(true)
		r.handle(e.Entry.Ref)
	case plus:
		r.Reply.Uint32s(0, 0)
	}
}
