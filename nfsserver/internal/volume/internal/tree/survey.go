//go:build linux

package tree

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/descriptors"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/index"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/walker"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/ledger"
	"github.com/nestfs/nestfs/nfsserver/internal/wait"
)

// Something that is moved from the unread part of the tree to the read part
// escapes a pass. So a walk passes again over the directories that have changed,
// until none has. That may never be on a busy volume, so passes are limited.
const (
	minPasses, maxPasses = 3, 16
	// passTime is how long the later passes may take, once minPasses are done.
	passTime = time.Second
)

// A survey is the work of one walk. It holds the namespace lock only to enter one name.
type survey struct {
	tree  *Tree
	ctx   context.Context
	depth walker.Depth

	pending []*index.Node
	// visited is in an order in which a directory's parent is usually still open.
	visited []*index.Node
	// ctimes has each visited directory's ctime from before it was read, or zero
	// if it has to be read again in any case.
	ctimes  map[*index.Node]inode.Time
	changed bool  // whether this pass has had to read a directory
	failed  error // the last error of something that had to be passed over
}

// survey indexes and counts the whole tree while calls go on.
func (t *Tree) survey(ctx context.Context, depth walker.Depth) (whole bool, err error) {
	s := survey{tree: t, ctx: ctx, depth: depth, ctimes: map[*index.Node]inode.Time{}}
	t.Index.BeginWalk()
	defer t.Index.EndWalk()
	err = s.passUntilStill()
	if err == nil {
		err = s.visitFoundDirs()
	}
	if err == nil {
		err = s.sweep()
	}
	switch {
	case ctx.Err() != nil: // the volume is being closed
	case err != nil:
		t.report(slog.LevelWarn, "cannot index the volume", slog.Any("error", err))
	case s.failed != nil:
		t.report(slog.LevelError, "cannot read part of the volume; the rest is served", slog.Any("error", s.failed))
	}
	return s.failed == nil, err
}

// walked puts a walk's result into effect.
func (t *Tree) walked(whole bool) {
	t.Index.SetComplete(whole)
	t.Ledger.SetCounted()
}

func (s *survey) passUntilStill() error {
	t := s.tree
	s.pending = append(s.pending, t.Index.Root)
	if err := s.pass(); err != nil {
		return err
	}
	began := t.Clock.Now()
	for passes := 1; s.changed && passes < maxPasses; passes++ {
		if passes >= minPasses && t.Clock.Since(began) > passTime {
			break
		}
		// A caller's rename puts a directory in the index, wherever it takes it.
		s.pending = t.Index.Collect(s.unvisitedDir)
		s.pending = append(s.pending, s.visited...)
		slices.Reverse(s.pending[len(s.pending)-len(s.visited):])
		if err := s.pass(); err != nil {
			return err
		}
	}
	return nil
}

// visitFoundDirs reads the directories that callers moved out of the last pass's
// way. It needs no limit: each is read once, and callers cannot make more of them.
func (s *survey) visitFoundDirs() error {
	for {
		found := s.tree.Index.TakeFoundDirs()
		s.pending = slices.DeleteFunc(found, func(n *index.Node) bool { return !s.unvisitedDir(n) })
		if len(s.pending) == 0 {
			return nil
		}
		if err := s.pass(); err != nil {
			return err
		}
	}
}

func (s *survey) unvisitedDir(n *index.Node) bool {
	if !n.Dir {
		return false
	}
	_, visited := s.ctimes[n]
	return !visited
}

func (s *survey) pass() error {
	s.changed = false
	for len(s.pending) > 0 {
		n := s.pending[len(s.pending)-1]
		s.pending = s.pending[:len(s.pending)-1]
		err := s.visit(n)
		if err != nil && n == s.tree.Index.Root {
			return err
		}
		if err := s.tolerate(err); err != nil {
			return err
		}
	}
	return nil
}

// tolerate returns an error only if it is not about one file, and so ends the walk.
func (s *survey) tolerate(err error) error {
	switch err {
	case nil, index.ErrMoved, index.ErrUnknown, unix.ESTALE, unix.ENOENT, unix.EACCES:
		// It is gone or closed to us, and so is simply not there to be served.
	case unix.ENOMEM, unix.EAGAIN:
		return err
	default:
		s.failed = err
	}
	return s.ctx.Err()
}

// visit reads a directory, unless it is as it was at the last visit.
func (s *survey) visit(n *index.Node) error {
	if err := s.ctx.Err(); err != nil {
		return err
	}
	t := s.tree
	moment := t.Changes.Now()
	dir, err := t.openRef(n.Ref())
	if err != nil {
		return err
	}
	defer dir.Release()
	st, err := t.statOf(dir)
	if err != nil {
		return err
	}
	before, visited := s.ctimes[n]
	if visited && before == st.Ctime {
		return nil
	}
	s.changed, s.ctimes[n] = true, st.Ctime
	if !visited {
		s.visited = append(s.visited, n)
		if t.Clock.Since(st.Ctime.Time()) < disk.CtimeTick {
			s.ctimes[n] = inode.Time{}
		}
	}
	t.CorrectCharge(n, t.ChargeFor(dir, &st.Attr), moment)
	return dir.ReadEntries(func(e disk.Entry) error { return s.tolerate(s.enter(dir, e)) })
}

// enter makes sure that a name is in the index.
func (s *survey) enter(dir *descriptors.File, e disk.Entry) error {
	t, name := s.tree, string(e.Name)
	if name == StagingName {
		t.Namespace.Lock()
		defer t.Namespace.Unlock()
		RemoveStaging(dir.FD)
		return nil
	}
	if !e.MayBeDir && t.Index.SkipKnown(e.Ino, dir.Node.Link(name), s.depth == walker.WithSizes) {
		return nil
	}
	n, _, err := t.Observe(dir, name)
	if err == nil && s.unvisitedDir(n) {
		s.pending = append(s.pending, n)
	}
	return err
}

// sweep forgets the files that the walk missed, unless they turn out to be there after all.
func (s *survey) sweep() error {
	t := s.tree
	for _, n := range t.Index.Unseen() {
		if err := s.ctx.Err(); err != nil {
			return err
		}
		t.Namespace.Lock()
		t.Descriptors.ForceRecheck(n)
		switch f, err := t.openByAnyName(n); err {
		case nil:
			f.Release()
		case index.ErrMoved:
			t.forget(n)
		}
		t.Namespace.Unlock()
	}
	return nil
}

// Usage returns the tree's use without waiting for anything.
func (t *Tree) Usage() ledger.Usage { return t.Ledger.Usage(t.Index.Len()) }

// Counting returns a walk, hurried, that will make the ledger exact. It returns nil if the ledger is.
func (t *Tree) Counting() *wait.Task {
	if t.Ledger.IsCounted() {
		return nil
	}
	w := t.Walker.Join()
	w.Hurry()
	return &w.Task
}

// CountAfresh starts the walk that a volume's first use calls for. What was
// stored or counted earlier is only an estimate: a volume is often filled on the
// disk between its creation and its first mount.
func (t *Tree) CountAfresh() {
	if t.Ledger.IsCounted() {
		u := t.Usage()
		t.Ledger.SetEstimate(ledger.Totals{Bytes: u.Bytes, Files: u.Files})
		t.Walker.Request(walker.WithSizes)
	} else {
		t.Walker.Join()
	}
}

// FindAgain says that the last walk may have been unable to read a directory that can be read now.
func (t *Tree) FindAgain() { t.Walker.Invalidate(func() { t.Index.SetComplete(false) }) }
