package transfer

import (
	"context"
	"slices"
	"strings"
)

// maxLinked files can be waiting for their further names at once.
const maxLinked = 1 << 17

// A treeSource walks a tree on this machine or on a server.
type treeSource struct {
	top Place
	as  string
	// linkedByID has the files that have names yet to come.
	linkedByID map[fileID]*linked
}

// A found file is one that a walk has come to.
type found struct {
	*Entry
	id    fileID
	names uint64
	// used is the room that it takes on a server.
	used int64
	// contents are a directory's.
	contents contents
}

type contents interface {
	list(visit func(found) error) error
	// stat describes what a name leads to, which on some disks is listed under another.
	stat(name string) (*Entry, error)
}

// children returns a directory's entries, in the order of their names.
func (f found) children() (all []found, _ error) {
	err := f.contents.list(func(child found) error {
		all = append(all, child)
		return nil
	})
	slices.SortFunc(all, func(a, b found) int { return strings.Compare(a.Path, b.Path) })
	return all, failedAt(f.Path, err)
}

type fileID struct{ device, inode uint64 }

type linked struct {
	firstPath string
	namesLeft uint64
}

func (*treeSource) isStream() bool { return false }

func (s *treeSource) walk(_ context.Context, visit func(*Entry) error) error {
	top, err := s.top.find(s.as)
	if err != nil {
		return err
	}
	s.linkedByID = map[fileID]*linked{}
	return s.visitTree(top, 0, visit)
}

func (s *treeSource) visitTree(f found, depth int, visit func(*Entry) error) error {
	if f.names > 1 && !f.Mode.IsDir() {
		s.markLink(f)
	}
	if err := visit(f.Entry); err != nil || !f.Mode.IsDir() {
		return err
	} else if depth == maxDepth {
		return failedAt(f.Path, errTooDeep)
	}
	return failedAt(f.Path, f.contents.list(func(child found) error { return s.visitTree(child, depth+1, visit) }))
}

// markLink sets sameAs if an earlier entry was of the same file, which leaves nothing to read.
func (s *treeSource) markLink(f found) {
	switch first := s.linkedByID[f.id]; {
	case first != nil:
		f.sameAs, f.load, f.live = first.firstPath, nil, nil
		first.namesLeft--
		if first.namesLeft == 0 {
			delete(s.linkedByID, f.id)
		}
	case len(s.linkedByID) == maxLinked:
		s.top.job.warn(f.Path, "there are too many hard links to track, so some become separate files")
	default:
		s.linkedByID[f.id] = &linked{f.Path, f.names - 1}
	}
}
