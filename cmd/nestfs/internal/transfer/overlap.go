package transfer

import (
	"cmp"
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
	s := apartSource{p.Source(as), p, as, to, top.id.inode}
	for below := range to.tails {
		if err := s.check(below); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// tails yields each path by which the place could lie below a directory of its route, or be that one.
func (p Place) tails(yield func(string) bool) {
	route := append(slices.Clone(p.route), p.Name)
	for start := range len(route) + 1 {
		if !yield(path.Join(route[start:]...)) {
			return
		}
	}
}

func (s apartSource) walk(ctx context.Context, visit func(*Entry) error) error {
	return s.Source.walk(ctx, func(e *Entry) error {
		if e.Mode.IsDir() && e.id.inode == s.inode && e.Path != s.as {
			if err := s.check(strings.TrimPrefix(e.Path, s.as+"/")); err != nil {
				return failedAt(e.Path, err)
			}
		}
		return visit(e)
	})
}

// check fails if the directory at a path below the source's top is the destination.
func (s apartSource) check(below string) error {
	isSame, err := areOneDir(s.from.below(below), s.to, showsMark)
	if isSame {
		return ErrIntoItself
	}
	return err
}

// ErrOverlap refuses a sync that would change or delete its own source.
var ErrOverlap = errors.New("one side is the other, or lies within it; choose two that are apart")

// apartTrees are the sides of a sync, of which neither may hold the other.
type apartTrees struct {
	from, to Place
	// mayMark is false in a dry run, which goes by what shows without a change.
	mayMark            bool
	fromInode, toInode uint64
}

// checkTops finds what the places' paths reveal. A destination that is yet to be made is where its parent is.
func (t *apartTrees) checkTops() error {
	toExists := t.to.Name == "."
	t.to = t.to.Parent()
	from, fromErr := t.from.Stat()
	to, toErr := t.to.Stat()
	if err := cmp.Or(fromErr, toErr); err != nil {
		return err
	}
	t.fromInode, t.toInode = from.id.inode, to.id.inode
	for below := range t.to.tails {
		if err := t.check(t.from.below(below), t.to); err != nil {
			return err
		}
	}
	if !toExists {
		return nil
	}
	for below := range t.from.tails {
		if err := t.check(t.from, t.to.below(below)); err != nil {
			return err
		}
	}
	return nil
}

// checkBelow fails if one of a pair of directories is the top of the other side.
func (t *apartTrees) checkBelow(dir pair) (err error) {
	if dir.from != nil && dir.from.id.inode == t.toInode {
		err = t.check(t.from.below(dir.from.Path), t.to)
	}
	if err == nil && dir.to != nil && dir.to.id.inode == t.fromInode {
		err = t.check(t.from, t.to.below(dir.to.Path))
	}
	return err
}

func (t *apartTrees) check(inSource, inDestination Place) error {
	prove := showsMark
	if !t.mayMark {
		prove = haveOneCtime
	}
	isSame, err := areOneDir(inSource, inDestination, prove)
	if isSame {
		return ErrOverlap
	}
	return err
}

// below returns a place that only areOneDir can take, as its name is a path.
func (p Place) below(at string) Place { return Place{dir: p.dir, Name: path.Join(p.Name, at)} }

// areOneDir reports whether two places are one directory. It asks for proof if they have the same inode number.
func areOneDir(inSource, inDestination Place, prove func(reader, writer dir) (bool, error)) (bool, error) {
	var dirs [2]dir
	var inodes [2]uint64
	for i, p := range []Place{inSource, inDestination} {
		d, found := descend(p.dir, p.Name)
		if !found {
			return false, nil
		}
		defer d.close()
		e, err := d.stat(".")
		if err != nil {
			return false, err
		}
		dirs[i], inodes[i] = d, e.id.inode
	}
	if inodes[0] != inodes[1] {
		return false, nil
	}
	return prove(dirs[0], dirs[1])
}

// showsMark reports whether a file made in one directory appears in another.
func showsMark(reader, writer dir) (shows bool, _ error) {
	err := withMark(writer, func(mark string) {
		_, err := reader.stat(mark)
		shows = err == nil
	})
	return shows, err
}

func haveOneCtime(a, b dir) (bool, error) {
	first, firstErr := a.stat(".")
	second, secondErr := b.stat(".")
	if err := cmp.Or(firstErr, secondErr); err != nil {
		return false, err
	}
	return first.ctime.Equal(second.ctime), nil
}

// withMark keeps an empty file in a directory while look runs.
func withMark(d dir, look func(mark string)) error {
	before, err := d.stat(".")
	if err != nil {
		return err
	}
	mark := temporaryName()
	err = d.mark(mark)
	if err == nil {
		look(mark)
	}
	d.discard(mark)
	_ = d.setTime(before.Mtime) // the mark has changed it, and only its owner can undo that
	return err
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
