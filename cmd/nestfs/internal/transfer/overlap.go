package transfer

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"
)

// ErrIntoItself refuses a copy that would read what it writes, and so never end.
var ErrIntoItself = errors.New("it cannot be copied onto or into itself; choose another destination")

// An apartSource is a directory's tree that must not hold the directory that it is copied to.
//
// Names cannot tell. A server has many, and a volume may also be a claim, a mount and a directory of
// this machine. But all of those show the same inode numbers, and a mark made in one shows in the others.
type apartSource struct {
	Source
	from Place
	as   string
	// to is where the tree goes, or the directory above if that is yet to be made.
	to    Place
	inode uint64
}

// SourceFor is Source for a directory whose top goes to the name as below another place.
// It fails with ErrIntoItself if that is in the directory. Where the place's
// path does not reveal that, the copy fails on coming to it.
func (p Place) SourceFor(to Place, as string) (Source, error) {
	if to.Name == "." {
		to.Name = as
	}
	top, err := to.Stat()
	if err != nil || !top.Mode.IsDir() {
		to = to.Parent()
		top, err = to.Stat()
	}
	if err != nil {
		return nil, err
	}
	s := apartSource{p.Source(as), p, as, to, top.inode}
	route := append(slices.Clone(to.route), to.Name)
	for start := range len(route) + 1 {
		if err := s.check(path.Join(route[start:]...)); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s apartSource) walk(ctx context.Context, visit func(*Entry) error) error {
	return s.Source.walk(ctx, func(e *Entry) error {
		if e.Mode.IsDir() && e.inode == s.inode && e.Path != s.as {
			if err := s.check(strings.TrimPrefix(e.Path, s.as+"/")); err != nil {
				return failedAt(e.Path, err)
			}
		}
		return visit(e)
	})
}

// check fails if the directory at a path below the source's top is the destination.
func (s apartSource) check(below string) error {
	suspect, found := descend(s.from.dir, path.Join(s.from.Name, below))
	if !found {
		return nil
	}
	defer suspect.close()
	before, err := suspect.stat(".")
	if err != nil || before.inode != s.inode {
		return err
	}
	to, err := s.to.dir.open(s.to.Name)
	if err != nil {
		return err
	}
	defer to.close()
	isSame, err := showsMark(suspect, to)
	if isSame {
		_ = to.setTime(before.Mtime) // the mark has changed it, and only its owner can undo that
		return ErrIntoItself
	}
	return err
}

// showsMark reports whether a file made in one directory appears in another.
func showsMark(reader, writer dir) (bool, error) {
	mark := temporaryName()
	defer writer.discard(mark)
	if err := writer.mark(mark); err != nil {
		return false, err
	}
	_, err := reader.stat(mark)
	return err == nil, nil
}

// descend opens the directory at a path, if there is one.
func descend(from dir, to string) (_ dir, found bool) {
	name, rest, hasMore := strings.Cut(to, "/")
	next, err := from.open(name)
	if err != nil || !hasMore {
		return next, err == nil
	}
	defer next.close()
	return descend(next, rest)
}
