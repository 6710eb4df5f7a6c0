package transfer

import (
	"context"
	"errors"
	"io/fs"
	"sync"
)

// A planner walks two trees side by side, and notes how they differ. It changes neither.
type planner struct {
	job *Job
	SyncOptions
	Plan
	apart apartTrees
	// traits are the destination's. Few syncs need them.
	traits func() traits
	// groupsByID has the source's files that have several names.
	groupsByID map[fileID]*linkGroup
	// taken has the destination's files that have several names, and already stand for a file of the source.
	taken map[fileID]bool
}

// A linkGroup is a file of the source that has several names.
type linkGroup struct {
	// path is the name that the others are linked to.
	path string
	// kept is the file that the destination has at that name, if that needs no data.
	kept *found
	// writes are for the names so far, unless a file is kept.
	writes []*Entry
}

func (j *Job) compare(ctx context.Context, from, to Place, o SyncOptions) (*Plan, error) {
	p := &planner{job: j, SyncOptions: o, groupsByID: map[fileID]*linkGroup{}, taken: map[fileID]bool{}}
	p.traits = sync.OnceValue(func() traits { return traitsOf(to, !o.DryRun) })
	top, err := topsOf(from, to)
	if err != nil {
		return nil, err
	}
	if !top.from.Mode.IsDir() {
		return &p.Plan, p.addOnlyFile(top)
	}
	p.apart = apartTrees{from: from, to: to, mayMark: !o.DryRun}
	if err := p.apart.checkTops(); err != nil {
		return nil, err
	}
	below, err := p.list(top)
	if err != nil {
		return nil, err
	}
	if top.to == nil {
		p.write(Create, top.from.Entry)
	}
	_, err = p.addAll(ctx, below, 1)
	return &p.Plan, err
}

func topsOf(from, to Place) (pair, error) {
	as := "."
	if from.Name != "." {
		as = to.Name
	}
	source, err := from.find(as)
	if err != nil {
		return pair{}, err
	}
	target, err := to.find(as)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return pair{from: &source}, nil
	case err != nil:
		return pair{}, err
	case source.Mode.IsDir():
		err = checkIsDir(to.dir, target.Entry)
	case target.Mode.IsDir():
		err = directoryInTheWay.in(to.dir)
	}
	return pair{from: &source, to: &target, tick: tickOf([]found{target})}, failedAt(to.Name, err)
}

func (p *planner) addOnlyFile(only pair) error {
	if p.excludes(only.from) || p.excludes(only.to) {
		return nil
	}
	if err := p.loadAll([]pair{only}); err != nil {
		return err
	}
	p.addFile(only)
	return nil
}

// addAll plans for all that is in a directory, and reports whether a name in it is spared.
func (p *planner) addAll(ctx context.Context, l listing, depth int) (spares bool, _ error) {
	var dirs []pair
	for _, next := range l.pairs {
		p.blocked = p.blocked || next.isInTheWay
		switch {
		case next.either().Mode.IsDir():
			dirs = append(dirs, next)
		case next.from == nil:
			p.deletions = append(p.deletions, deletionOf(next.to.Entry))
		default:
			p.addFile(next)
		}
	}
	spares = l.spares
	err := inTurn(ctx, dirs, p.list, func(dir pair, below listing) error {
		if depth == maxDepth {
			return failedAt(dir.either().Path, errTooDeep)
		}
		if err := p.apart.checkBelow(dir); err != nil {
			return failedAt(dir.either().Path, err)
		}
		if dir.from != nil {
			return p.addDir(ctx, dir, below, depth+1)
		}
		stays, err := p.addSurplusDir(ctx, dir, below, depth+1)
		spares = spares || stays
		return err
	})
	return spares, err
}

func (p *planner) addDir(ctx context.Context, dir pair, below listing, depth int) error {
	e, writesBefore, deletionsBefore := dir.from.Entry, len(p.writes), len(p.deletions)
	p.write(enter, e)
	if _, err := p.addAll(ctx, below, depth); err != nil {
		return err
	}
	// A time that differs is no news where the directory's files do too.
	hasChanges := len(p.writes) > writesBefore+1 || len(p.deletions) > deletionsBefore
	switch {
	case dir.to == nil:
		e.action = Create
	case !p.sameAttributes(dir) || !dir.sameTime() && !hasChanges:
		e.action, e.over = Update, dir.to.Entry
	case dir.sameTime() && len(p.writes) == writesBefore+1:
		p.writes = p.writes[:writesBefore]
	}
	return nil
}

// addSurplusDir plans to delete a directory. It stays, if a name in it is spared.
func (p *planner) addSurplusDir(ctx context.Context, dir pair, below listing, depth int) (stays bool, _ error) {
	stays, err := p.addAll(ctx, below, depth)
	switch {
	case err != nil:
		return false, err
	case !stays:
		p.deletions = append(p.deletions, deletionOf(dir.to.Entry))
	case dir.isInTheWay:
		return true, failedAt(dir.to.Path, obstacle{
			"a directory is in the way, and holds names that are excluded", "exclude it too",
		}.in(p.apart.to.dir))
	}
	return stays, nil
}

// addFile plans for anything but a directory.
func (p *planner) addFile(file pair) {
	group := p.groupsByID[file.from.id]
	if group == nil {
		group = &linkGroup{}
		if file.from.names > 1 {
			p.groupsByID[file.from.id] = group
		}
	}
	e, hasData := file.from.Entry, file.to != nil && file.sameData()
	switch {
	case hasData && group.kept != nil && group.kept.id == file.to.id:
		p.Unchanged++
	case hasData && group.kept == nil && !p.taken[file.to.id]:
		p.keep(file, group)
	case group.path != "":
		e.linkTo(group.path)
		p.write(Create, e)
		group.writes = append(group.writes, e)
	default:
		p.write(Send, e)
		group.path, group.writes = e.Path, []*Entry{e}
	}
}

// keep lets the destination's file stand for the source's, under its earlier names too.
func (p *planner) keep(file pair, group *linkGroup) {
	e := file.from.Entry
	for _, earlier := range group.writes {
		earlier.action = Create
		earlier.linkTo(e.Path)
	}
	group.path, group.kept, group.writes = e.Path, file.to, nil
	if file.to.names > 1 {
		p.taken[file.to.id] = true
	}
	if p.sameAttributes(file) && file.sameTime() {
		p.Unchanged++
		return
	}
	e.live, e.over = nil, file.to.Entry
	p.write(Update, e)
}

func (p *planner) write(a Action, e *Entry) {
	e.action = a
	p.writes = append(p.writes, e)
}
