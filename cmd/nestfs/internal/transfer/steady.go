package transfer

import (
	"context"
	"errors"
	"hash/maphash"
	"slices"
	"time"
)

var (
	errChanged  = errors.New("it changed while it was read; stop its writer, or use nestfs backup for a claim")
	errReplaced = errors.New("it was replaced or removed while it was read; run the copy again")
)

// A version is what shows of a change to a file's data.
type version struct {
	size  int64
	mtime time.Time
}

// A liveFile is a regular file that others may be writing.
type liveFile interface {
	// version fails with errReplaced if the file is gone.
	version() (version, error)
	// upTo returns the file's first bytes.
	upTo(size int64) content
}

// pin gives an entry the file's present version, as its listing may be old.
// Reading the entry's content then yields that version, or fails.
func pin(ctx context.Context, e *Entry) error {
	now, err := e.live.version()
	e.Size, e.Mtime, e.content = now.size, now.mtime, steady{e.live.upTo(now.size), ctx, e.live, now}
	return err
}

type steady struct {
	content
	ctx    context.Context
	file   liveFile
	pinned version
}

func (s steady) read(extents []extent, take func(chunk) error) error {
	var first, second maphash.Hash
	second.SetSeed(first.Seed())
	err := s.content.read(extents, func(c chunk) error {
		first.Write(c.data)
		return take(c)
	})
	if err != nil {
		return err
	}
	now, err := s.file.version()
	if err != nil || now.size == s.pinned.size && now.mtime.Equal(s.pinned.mtime) {
		return err
	}
	// A log only grows, and so what was read of it is still a version. Only a second reading can tell.
	if err := s.checkHoles(extents); err != nil {
		return err
	}
	err = s.content.read(extents, func(c chunk) error {
		defer c.free()
		second.Write(c.data)
		return s.ctx.Err()
	})
	if err == nil && (now.size < s.pinned.size || first.Sum64() != second.Sum64()) {
		return errChanged
	}
	return err
}

// checkHoles fails if there is now data outside the extents that were read.
func (s steady) checkHoles(read []extent) error {
	if slices.Equal(read, wholeFile(s.pinned.size)) {
		return nil
	}
	now, err := s.extents()
	if err == nil && !slices.Equal(now, read) {
		return errChanged
	}
	return err
}
