package transfer

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// A pair is what the source and the destination have under one name. Either may be nil.
type pair struct {
	from, to *found
	// tick is the step of the times on the destination's disk.
	tick time.Duration
	// isInTheWay says that the source has the name too, and that only one of the two is a directory.
	isInTheWay bool
}

func (p pair) either() *found { return cmp.Or(p.from, p.to) }

// A listing has the names in a pair of directories that a sync must look at.
type listing struct {
	pairs []pair
	// spares says that the destination has a name that is excluded.
	spares bool
}

var (
	errOtherType = errors.New("it is a directory on one side only; pass --delete to replace the destination's")
	errSameName  = errors.New("the destination takes this name and another for the same, " +
		"as a disk that ignores case does; rename one, or leave it out with --exclude")
)

// list reads a pair of directories, with all that it takes to compare what is in them. Several may run at once.
func (p *planner) list(dir pair) (l listing, _ error) {
	var sources, targets []found
	var both errgroup.Group
	both.Go(func() (err error) {
		sources, err = childrenOf(dir.from)
		return err
	})
	targets, err := childrenOf(dir.to)
	if err := cmp.Or(both.Wait(), inDestination(err)); err != nil {
		return l, err
	}
	pairs, surplus := pairByName(sources, targets)
	pairs = slices.DeleteFunc(pairs, func(next pair) bool { return p.excludes(next.from) || p.excludes(next.to) })
	if len(targets) > 0 {
		if err := p.pairByDisk(dir.to.contents, pairs, surplus); err != nil {
			return l, err
		}
	}
	if err := p.checkTwins(pairs); err != nil {
		return l, err
	}
	tick := tickOf(targets)
	for _, next := range pairs {
		next.tick = tick
		switch {
		case p.excludes(next.to):
		case next.to == nil || next.from.Mode.IsDir() == next.to.Mode.IsDir():
			l.pairs = append(l.pairs, next)
		case p.Delete:
			l.pairs = append(l.pairs, pair{to: next.to, isInTheWay: true}, pair{from: next.from})
		default:
			return l, failedAt(next.from.Path, errOtherType)
		}
	}
	for i := range targets {
		switch target := &targets[i]; {
		case !p.Delete || !surplus[target]:
		case p.excludes(target):
			l.spares = true
		default:
			l.pairs = append(l.pairs, pair{to: target})
		}
	}
	return l, p.loadAll(l.pairs)
}

func childrenOf(dir *found) ([]found, error) {
	if dir == nil {
		return nil, nil
	}
	return dir.children()
}

// inDestination says which side an error is from, as both have the same paths.
func inDestination(err error) error {
	if err != nil {
		return fmt.Errorf("in the destination, %w", err)
	}
	return nil
}

func (p *planner) excludes(f *found) bool {
	return f != nil && slices.ContainsFunc(p.Exclude, func(pattern Pattern) bool { return pattern.matches(f.Entry) })
}

// pairByName returns a pair for each source, and the targets that are left over.
func pairByName(sources, targets []found) (pairs []pair, surplus map[*found]bool) {
	byName := make(map[string]*found, len(targets))
	for i, target := range targets {
		byName[path.Base(target.Path)] = &targets[i]
	}
	for i, source := range sources {
		name := path.Base(source.Path)
		pairs = append(pairs, pair{from: &sources[i], to: byName[name]})
		delete(byName, name)
	}
	surplus = map[*found]bool{}
	for _, target := range byName {
		surplus[target] = true
	}
	return pairs, surplus
}

// A likeness tells a file from the others in its directory, even where there are no inode numbers.
type likeness struct {
	inode       uint64
	size, mtime int64
}

func likenessOf(e *Entry) likeness { return likeness{e.id.inode, e.Size, e.Mtime.UnixNano()} }

// pairByDisk finds the targets that are listed under another spelling than their sources, in case or in
// the form of accents. To delete one would delete the file that was just sent. Only the disk knows its rules.
func (p *planner) pairByDisk(dir contents, pairs []pair, surplus map[*found]bool) error {
	unlisted, lookups := make([]*Entry, len(pairs)), p.job.group()
	for i, next := range pairs {
		if next.to == nil {
			lookups.Go(func() error {
				e, err := dir.stat(path.Base(next.from.Path))
				if err == nil {
					unlisted[i] = e
				} else if !errors.Is(err, fs.ErrNotExist) {
					return inDestination(failedAt(next.from.Path, err))
				}
				return nil
			})
		}
	}
	if err := lookups.Wait(); err != nil {
		return err
	}
	byLowerName, byLikeness := map[string]*found{}, map[likeness]*found{}
	for target := range surplus {
		byLowerName[lowerName(target)], byLikeness[likenessOf(target.Entry)] = target, target
	}
	for i, e := range unlisted {
		if e == nil {
			continue
		}
		target := cmp.Or(byLowerName[lowerName(pairs[i].from)], byLikeness[likenessOf(e)])
		if !surplus[target] {
			return failedAt(pairs[i].from.Path, errSameName)
		}
		pairs[i].to = target
		delete(surplus, target)
	}
	return nil
}

func lowerName(f *found) string { return strings.ToLower(path.Base(f.Path)) }

// checkTwins refuses two new names of which the second would replace the first.
func (p *planner) checkTwins(pairs []pair) error {
	seen := map[string]bool{}
	for _, next := range pairs {
		if next.to != nil {
			continue
		}
		name := lowerName(next.from)
		if seen[name] && p.traits().ignoresCase {
			return failedAt(next.from.Path, errSameName)
		}
		seen[name] = true
	}
	return nil
}

func (p *planner) loadAll(pairs []pair) error {
	loads := p.job.group()
	for _, next := range pairs {
		if next.needsLoad() {
			loads.Go(next.load)
		}
	}
	return loads.Wait()
}

// group returns a group that runs as many calls at once as the job may.
func (j *Job) group() *errgroup.Group {
	var g errgroup.Group
	g.SetLimit(j.InFlight)
	return &g
}

// needsLoad reports whether the listings cannot tell if two files are alike.
// A listing has no link's target, and no extended attributes.
func (p pair) needsLoad() bool {
	if p.from == nil || p.to == nil || p.from.Mode.Type() != p.to.Mode.Type() {
		return false
	}
	return p.from.Mode&fs.ModeSymlink != 0 || p.sameData() && p.xattrsMayDiffer()
}

func (p pair) load() error {
	if err := p.to.load(p.to.Entry); err != nil {
		return inDestination(failedAt(p.to.Path, err))
	}
	if p.to.xattrs == nil && p.to.Target == "" {
		return nil // there is nothing to compare with
	}
	return failedAt(p.from.Path, p.from.load(p.from.Entry))
}
