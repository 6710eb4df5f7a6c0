//go:build linux

package volume

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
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
	volume *Volume
	ctx    context.Context
	depth  walkDepth

	pending []*node
	// visited is in an order in which a directory's parent is usually still open.
	visited []*node
	// ctimes has each visited directory's ctime from before it was read, or zero
	// if it has to be read again in any case.
	ctimes  map[*node]inode.Time
	changed bool  // whether this pass has had to read a directory
	failed  error // the last error of something that had to be passed over
}

// survey indexes and counts the whole tree while calls go on.
func (v *Volume) survey(ctx context.Context, depth walkDepth) (whole bool, err error) {
	s := survey{volume: v, ctx: ctx, depth: depth, ctimes: map[*node]inode.Time{}}
	v.index.beginWalk()
	defer v.index.endWalk()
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
		v.pool.failureLog.Do(func() { v.log.Warn("cannot index the volume", "error", err) })
	case s.failed != nil:
		v.pool.failureLog.Do(func() {
			v.log.Error("cannot read part of the volume; the rest is served", "error", s.failed)
		})
	}
	return s.failed == nil, err
}

// walked puts a walk's result into effect.
func (v *Volume) walked(whole bool) {
	v.index.setComplete(whole)
	v.ledger.setCounted()
}

func (s *survey) passUntilStill() error {
	v := s.volume
	s.pending = append(s.pending, v.index.root)
	if err := s.pass(); err != nil {
		return err
	}
	began := v.pool.clock.now()
	for passes := 1; s.changed && passes < maxPasses; passes++ {
		if passes >= minPasses && v.pool.clock.since(began) > passTime {
			break
		}
		// A caller's rename puts a directory in the index, wherever it takes it.
		s.pending = v.index.collect(s.unvisitedDir)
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
		found := s.volume.index.takeFoundDirs()
		s.pending = slices.DeleteFunc(found, func(n *node) bool { return !s.unvisitedDir(n) })
		if len(s.pending) == 0 {
			return nil
		}
		if err := s.pass(); err != nil {
			return err
		}
	}
}

func (s *survey) unvisitedDir(n *node) bool {
	if !n.dir {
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
		if err != nil && n == s.volume.index.root {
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
	case nil, errMoved, errUnknown, unix.ESTALE, unix.ENOENT, unix.EACCES:
		// It is gone or closed to us, and so is simply not there to be served.
	case unix.ENOMEM, unix.EAGAIN:
		return err
	default:
		s.failed = err
	}
	return s.ctx.Err()
}

// visit reads a directory, unless it is as it was at the last visit.
func (s *survey) visit(n *node) error {
	if err := s.ctx.Err(); err != nil {
		return err
	}
	v := s.volume
	moment := v.changes.now()
	dir, err := v.openRef(n.ref())
	if err != nil {
		return err
	}
	defer dir.release()
	st, err := dir.stat()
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
		if v.pool.clock.since(st.Ctime.Time()) < disk.CtimeTick {
			s.ctimes[n] = inode.Time{}
		}
	}
	v.correctCharge(n, dir.chargeFor(&st.Attr), moment)
	return dir.readEntries(func(e disk.Entry) error { return s.tolerate(s.enter(dir, e)) })
}

// enter makes sure that a name is in the index.
func (s *survey) enter(dir *file, e disk.Entry) error {
	v, name := s.volume, string(e.Name)
	if name == stagingName {
		v.namespace.Lock()
		defer v.namespace.Unlock()
		removeStaging(dir.fd)
		return nil
	}
	if !e.MayBeDir && v.index.skipKnown(e.Ino, link{dir.node, name}, s.depth) {
		return nil
	}
	n, _, err := v.observe(dir, name)
	if err == nil && s.unvisitedDir(n) {
		s.pending = append(s.pending, n)
	}
	return err
}

// sweep forgets the files that the walk missed, unless they turn out to be there after all.
func (s *survey) sweep() error {
	v := s.volume
	for _, n := range v.index.unseen() {
		if err := s.ctx.Err(); err != nil {
			return err
		}
		v.namespace.Lock()
		v.pool.descriptors.forceRecheck(n)
		switch f, err := v.openByAnyName(n); err {
		case nil:
			f.release()
		case errMoved:
			v.forget(n)
		}
		v.namespace.Unlock()
	}
	return nil
}
