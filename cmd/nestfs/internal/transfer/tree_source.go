package transfer

import (
	"context"
	"slices"
	"strings"
)

// A treeSource walks a tree on this machine or on a server.
type treeSource struct {
	top Place
	as  string
}

// A found file is one that a walk has come to.
type found struct {
	*Entry
	// used is the room that it takes on a server.
	used int64
	// showsXattrs reports whether it has extended attributes. It is nil on a server, where to ask takes a call.
	showsXattrs func() bool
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

func (*treeSource) isStream() bool { return false }

func (s *treeSource) walk(_ context.Context, visit func(*Entry) error) error {
	top, err := s.top.find(s.as)
	if err != nil {
		return err
	}
	return s.visitTree(top, 0, visit)
}

func (s *treeSource) visitTree(f found, depth int, visit func(*Entry) error) error {
	if err := visit(f.Entry); err != nil || !f.Mode.IsDir() {
		return err
	} else if depth == maxDepth {
		return failedAt(f.Path, errTooDeep)
	}
	return failedAt(f.Path, f.contents.list(func(child found) error { return s.visitTree(child, depth+1, visit) }))
}
