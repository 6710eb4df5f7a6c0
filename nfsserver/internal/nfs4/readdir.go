//go:build linux

package nfs4

import (
	"cmp"

	"github.com/nestfs/nestfs/nfsserver/internal/volume"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

const (
	maxListingReply = 256 << 10
	// listingFrame is the verifier, the end of the list and the eof flag.
	listingFrame = 16
	// maxEntry is more than the longest entry4, with every attribute.
	maxEntry = 1024
	// The cookies up to lastDotCookie are reserved. The volume gives them to "." and "..".
	lastDotCookie = 2
)

// unsearchableAttrs are all that a caller gets if it may list a directory, but not search it.
var unsearchableAttrs = wire.BitmapOf(wire.AttrRdattrError, wire.AttrFileID, wire.AttrMountedOnFileID)

// readdir is as in version 3: cookies are always valid, and only the size of the whole reply counts.
func (c *compound) readdir() error {
	cookie, _, _, count := c.Args.Uint64(), c.Args.Uint64(), c.Args.Uint32(), c.Args.Uint32()
	wanted, err := c.readWanted()
	if err := cmp.Or(c.checkCurrent(), err); err != nil {
		return err
	}
	if cookie != 0 && cookie <= lastDotCookie {
		return wire.ErrBadCookie
	}
	if count < listingFrame {
		return wire.ErrTooSmall
	}
	size := int(min(count, maxListingReply))
	size = max(listingFrame, min(size, c.room()-maxEntry))
	// An entry is written before it is known to fit, so the buffer has room for one more.
	if err := c.grow(min(size+maxEntry, max(size, c.room()))); err != nil {
		return err
	}
	c.Reply.Uint64(0)
	eof := true
	if c.current.export != nil {
		eof, err = c.writeEntries(cookie, wanted, len(c.Reply.Buf)+size-listingFrame)
	}
	c.Reply.Bool(false)
	c.Reply.Bool(eof)
	return err
}

// writeEntries writes the entries after a cookie, until the reply would pass a length.
func (c *compound) writeEntries(cookie uint64, wanted wire.Bitmap, limit int) (eof bool, err error) {
	s, err := c.subjectFor(wanted)
	if err != nil {
		return false, err
	}
	var refusal error
	first := len(c.Reply.Buf)
	// Names that share a cookie go in one reply, or the later ones would be skipped.
	group, last := first, cookie
	c.current.attr, eof, err = c.volume().ReadDir(c.current.ref, cookie, func(e volume.DirEntry) bool {
		if e.Cookie <= lastDotCookie {
			return true
		}
		if e.Cookie != last {
			group, last = len(c.Reply.Buf), e.Cookie
		}
		refusal = s.writeEntry(&c.Reply, e, wanted)
		fits := len(c.Reply.Buf) <= limit
		if !fits {
			c.Reply.Buf = c.Reply.Buf[:group]
		}
		return fits && refusal == nil
	})
	err = cmp.Or(err, refusal)
	if err == nil && !eof && len(c.Reply.Buf) == first {
		return false, wire.ErrTooSmall
	}
	return eof, err
}

func (s *subject) writeEntry(out *xdr.Encoder, e volume.DirEntry, wanted wire.Bitmap) error {
	known := wanted.And(unsearchableAttrs)
	switch {
	case e.Entry != nil:
		s.ref, s.attr, s.failure = e.Entry.Ref, e.Entry.Attr, wire.OK
	case known == wanted:
		s.attr.Ino, s.failure = e.Ino, wire.OK
	case wanted.Has(wire.AttrRdattrError):
		s.attr.Ino, s.failure, wanted = e.Ino, wire.ErrAccess, known
	default:
		return wire.ErrAccess
	}
	out.Bool(true)
	out.Uint64(e.Cookie)
	out.Text(e.Name)
	s.writeFattr(out, wanted)
	return nil
}
