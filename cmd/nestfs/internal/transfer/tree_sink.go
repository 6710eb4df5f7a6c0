package transfer

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path"
	"strings"
	"sync"
)

// A treeSink writes entries below a directory. It keeps open the directories
// that lead to the latest entry, and gives each its attributes on leaving it.
type treeSink struct {
	job *Job
	top Place
	// levels[0] is the top. If that is new, it is made only for the first entry.
	levels []*level
	// ownsTop says that the top takes the attributes of an entry ".".
	ownsTop bool
	slots   chan struct{}

	mu      sync.Mutex
	failure error
}

type level struct {
	dir
	path  string
	attrs *Entry // nil if it is to be left alone
	// madeAt is its place, if this copy made it.
	madeAt *Place
	// closedMode is the mode that it had, if this copy had to make it writable.
	closedMode *fs.FileMode
	writing    sync.WaitGroup
	// underWay has the names that are being written.
	underWay sync.Map
}

// awaitName keeps order where an archive has a name twice.
func (l *level) awaitName(name string) {
	if _, busy := l.underWay.Load(name); busy {
		l.writing.Wait()
	}
}

// Into returns a sink that writes below a place, which is made if need be. A
// directory that exists keeps its own mode and owner, unless replaceTop is set.
func (j *Job) Into(p Place, replaceTop bool) (Sink, error) {
	s := &treeSink{job: j, top: p, ownsTop: replaceTop, slots: make(chan struct{}, j.InFlight)}
	top, err := p.dir.open(p.Name)
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	}
	s.levels = []*level{{dir: top, path: "."}}
	return s, err
}

func (s *treeSink) makeTop() error {
	if len(s.levels) > 0 {
		return nil
	}
	top, err := s.top.dir.mkdir(s.top.Name, impliedPerm)
	if errors.Is(err, fs.ErrExist) { // as when the server restarts before it answers
		top, err = s.top.dir.open(s.top.Name)
	}
	if err != nil {
		return failedAt(s.top.Name, err)
	}
	s.levels, s.ownsTop = []*level{{dir: top, path: ".", madeAt: &s.top}}, true
	return nil
}

func (s *treeSink) put(e *Entry) error {
	if err := s.failed(); err != nil {
		return err
	}
	switch {
	case !isInside(e.Path) || e.sameAs != "" && !isInside(e.sameAs):
		return errOutside
	case e.Path == "." && !e.Mode.IsDir():
		return directoryInTheWay.in(s.top.dir)
	}
	if err := s.makeTop(); err != nil {
		return err
	}
	if e.Path == "." {
		return s.putTop(e)
	}
	if last := s.levels[len(s.levels)-1]; e.action == Delete && last.path == e.Path {
		last.attrs = nil // it is about to go
	}
	parent, err := s.goTo(path.Dir(e.Path))
	if err != nil {
		return err
	}
	if !e.Mode.IsDir() || e.action == Delete {
		return s.putIn(parent, path.Base(e.Path), e)
	}
	if err := s.enter(parent, path.Base(e.Path), permWhileFilled(e)); err != nil {
		return err
	}
	s.levels[len(s.levels)-1].attrs = e
	return nil
}

// impliedPerm is for a directory that the source leads through but does not describe.
const impliedPerm = 0o755

// permWhileFilled lets us write to a new directory, and lets in nobody whom the source keeps out.
func permWhileFilled(e *Entry) fs.FileMode { return e.Mode&impliedPerm | 0o700 }

func (s *treeSink) putTop(e *Entry) error {
	if !s.ownsTop {
		return nil
	}
	top := s.levels[0]
	top.attrs = e
	if top.madeAt != nil {
		return top.chmod(permWhileFilled(e))
	}
	old, err := top.stat(".")
	if err == nil {
		top.makeWritable(old)
	}
	return err
}

// makeWritable opens a read-only directory to its owner, until it is left and gets its attributes.
func (l *level) makeWritable(old *Entry) {
	if old.Mode&0o700 != 0o700 {
		l.closedMode = &old.Mode
		_ = l.chmod(old.Mode | 0o700) // if it is not ours, a write says so
	}
}

func (s *treeSink) putIn(parent *level, name string, e *Entry) error {
	parent.awaitName(name)
	if e.sameAs != "" {
		if e.sameAs == e.Path {
			return nil
		}
		s.awaitWrites()
		if err := s.failed(); err != nil {
			return err
		}
		if err := parent.checkReplaces(name, e); err != nil {
			return err
		}
		return parent.link(name, s.levels[0].dir, e.sameAs)
	}
	if e.content != nil && e.Size > smallFile || s.job.InFlight == 1 {
		return parent.write(name, e)
	}
	s.slots <- struct{}{}
	parent.underWay.Store(name, true)
	parent.writing.Go(func() {
		defer func() { <-s.slots }()
		defer parent.underWay.Delete(name)
		s.fail(failedAt(e.Path, parent.write(name, e)))
	})
	return nil
}

func (l *level) write(name string, e *Entry) error {
	switch e.action {
	case Delete:
		return l.remove(name, e)
	case Update:
		return l.updateIfUnchanged(name, e)
	}
	if err := l.checkReplaces(name, e); err != nil {
		return err
	}
	return l.put(name, e)
}

func (l *level) remove(name string, e *Entry) error {
	remove := l.unlink
	if e.Mode.IsDir() {
		remove = l.rmdir
	}
	if err := remove(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// updateIfUnchanged does not give the source's time to other data, which would then pass for the source's.
func (l *level) updateIfUnchanged(name string, e *Entry) error {
	now, err := l.stat(name)
	if err != nil {
		return err
	}
	if now.Mode.Type() != e.over.Mode.Type() || now.Size != e.over.Size || !now.Mtime.Equal(e.over.Mtime) {
		return errors.New("it has just changed in the destination; run the sync again")
	}
	return l.update(name, e)
}

// checkReplaces refuses to replace what cp -a would spare. That writes a file through a link or
// into a device, which we never do. An archive's file replaces those, as it does in tar.
// A sync has looked already.
func (l *level) checkReplaces(name string, e *Entry) error {
	if l.madeAt != nil || e.action != "" {
		return nil
	}
	old, err := l.stat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case old.Mode.IsDir():
		return directoryInTheWay.in(l.dir)
	case e.Mode.IsRegular() && !old.Mode.IsRegular() && !e.unpacked:
		return specialInTheWay.in(l.dir)
	}
	return nil
}

// goTo leaves the directories that do not lead to a path, and enters those that do.
func (s *treeSink) goTo(to string) (*level, error) {
	for {
		last := s.levels[len(s.levels)-1]
		if last.path == to {
			return last, nil
		}
		below, leadsThere := strings.CutPrefix(to, last.path+"/")
		var err error
		if leadsThere || last.path == "." {
			name, _, _ := strings.Cut(below, "/")
			err = s.enter(last, name, impliedPerm)
		} else {
			err = s.leave()
		}
		if err != nil {
			return nil, err
		}
	}
}

func (s *treeSink) enter(parent *level, name string, perm fs.FileMode) error {
	if len(s.levels) > maxDepth {
		return errTooDeep
	}
	parent.awaitName(name)
	next := &level{path: path.Join(parent.path, name)}
	// A server that is full refuses even to make a directory that it has.
	err := fs.ErrNotExist
	if parent.madeAt == nil {
		err = next.openIn(parent, name)
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = next.makeIn(parent, name, perm)
	}
	if err == nil {
		s.levels = append(s.levels, next)
	}
	return failedAt(next.path, err)
}

func (l *level) makeIn(parent *level, name string, perm fs.FileMode) (err error) {
	l.dir, err = parent.mkdir(name, perm)
	if errors.Is(err, fs.ErrExist) {
		return l.openIn(parent, name)
	}
	l.madeAt = &Place{dir: parent.dir, Name: name}
	return err
}

// openIn opens a directory that exists. Unless an entry describes it, it keeps the time that it has.
func (l *level) openIn(parent *level, name string) error {
	old, err := parent.stat(name)
	if err != nil {
		return err
	}
	if l.dir, err = parent.open(name); err != nil {
		return err
	}
	l.attrs = old
	l.makeWritable(old)
	return nil
}

func (s *treeSink) leave() error {
	last := s.levels[len(s.levels)-1]
	s.levels = s.levels[:len(s.levels)-1]
	last.writing.Wait()
	if err := s.failed(); err != nil {
		last.abandon()
		return err
	}
	defer last.close()
	if err := last.finish(last.attrs); err != nil || len(s.levels) > 0 || last.madeAt == nil {
		return failedAt(last.path, err)
	}
	return s.top.dir.finish(nil) // it has the top's new name
}

// abandon undoes what was done only so that the directory could be filled. The copy's failure is the one to report.
func (l *level) abandon() {
	if l.closedMode != nil {
		_ = l.chmod(*l.closedMode)
	}
	l.close()
	if l.madeAt != nil {
		_ = l.madeAt.dir.rmdir(l.madeAt.Name) // it stays if a whole file is in it
	}
}

func (s *treeSink) awaitWrites() {
	for _, l := range s.levels {
		l.writing.Wait()
	}
}

func (s *treeSink) finish(failed bool) error {
	if failed {
		s.fail(context.Canceled)
	}
	for len(s.levels) > 0 {
		s.fail(s.leave())
	}
	return s.failed()
}

func (s *treeSink) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failure = cmp.Or(s.failure, err)
}

func (s *treeSink) failed() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failure
}
