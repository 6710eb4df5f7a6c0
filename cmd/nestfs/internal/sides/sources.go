package sides

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/transfer"
	"github.com/nestfs/nestfs/provisioner/lookup"
)

const wildcards = "*?["

// A source is a side that exists and is open for reading.
type source struct {
	Side
	openSide
	// name is the one that it has in a directory that it is copied to.
	name string
	kind fs.FileMode
}

// openSources returns one source or more. Wildcards count only in a side that does not exist as it was typed.
func (o *opener) openSources(ctx context.Context, from []Side) (all []source, _ error) {
	if len(from) == 1 && from[0] == Tar {
		return []source{{Side: Tar, name: ".", kind: fs.ModeDir}}, nil
	} else if slices.Contains(from, Tar) {
		return nil, errors.New("a tar stream must be the only source; copy the others apart")
	}
	for _, s := range from {
		more, err := o.appendSource(ctx, all, s)
		if errors.Is(err, fs.ErrNotExist) && strings.ContainsAny(s.local+s.path, wildcards) {
			more, err = o.appendMatches(ctx, all, s)
		}
		if _, absent := os.Lstat(s.text); absent == nil && errors.Is(err, lookup.ErrNoClaim) {
			return nil, fmt.Errorf("%w; for the local file, write ./%s", err, s.text)
		} else if err != nil {
			return nil, err
		}
		all = more
	}
	return all, checkNamesDiffer(all)
}

func (o *opener) appendSource(ctx context.Context, all []source, s Side) ([]source, error) {
	if len(all) > 0 {
		if next, isBeside := all[len(all)-1].beside(s); isBeside {
			return append(all, next), nil
		}
	}
	e, err := o.open(ctx, s)
	if err != nil {
		return nil, err
	}
	name, kind, err := describeSource(s, e)
	if err != nil {
		return nil, fmt.Errorf("%q: %w", s.text, transfer.WithoutPath(err))
	}
	return append(all, source{s, e, name, kind}), nil
}

// describeSource returns the name that a source has in a directory that it is copied to, and its type.
func describeSource(from Side, e openSide) (name string, kind fs.FileMode, _ error) {
	top, err := e.Stat()
	switch {
	case err != nil:
		return "", 0, err
	case e.imageSize > 0:
		return from.claim + ".img", top.Mode, nil
	case from.mustBeDir() && !top.Mode.IsDir():
		return "", 0, errors.New("that is not a directory; links in a volume are not followed")
	}
	return from.baseName(), top.Mode, nil
}

// beside returns a regular file in the directory that a source has open.
// So the thousands of files that a wildcard gives do not take a descriptor each.
func (from source) beside(s Side) (_ source, found bool) {
	if from.isDir() || from.imageSize > 0 || s.mustBeDir() || s.parent() != from.parent() {
		return source{}, false
	}
	from.Side, from.name, from.Name = s, s.baseName(), s.baseName()
	if from.fullPath != "" {
		from.fullPath = path.Join(path.Dir(from.fullPath), from.name)
	}
	top, err := from.Stat()
	if err != nil || !top.Mode.IsRegular() {
		return source{}, false
	}
	from.kind = top.Mode
	return from, true
}

func (o *opener) appendMatches(ctx context.Context, all []source, s Side) ([]source, error) {
	matches, err := o.expand(ctx, s)
	for _, match := range matches {
		if all, err = o.appendSource(ctx, all, match); err != nil {
			break
		}
	}
	return all, err
}

// expand does what a shell cannot do in a claim, and what those of Windows never do.
func (o *opener) expand(ctx context.Context, s Side) (found []Side, _ error) {
	dir, pattern := s.parent(), s.baseName()
	names, err := o.list(ctx, dir)
	if s.mustBeDir() || err != nil && strings.ContainsAny(dir.local+dir.path, wildcards) {
		return nil, fmt.Errorf("%q: only the last name may have wildcards, with no slash after it", s.text)
	} else if err != nil {
		return nil, fmt.Errorf("%q: %w", dir.text, transfer.WithoutPath(err))
	}
	for _, name := range names {
		isHidden := strings.HasPrefix(name, ".") && !strings.HasPrefix(pattern, ".")
		// A pattern that is malformed matches nothing. Go spells a shell's [! as [^.
		if matches, _ := path.Match(strings.ReplaceAll(pattern, "[!", "[^"), name); matches && !isHidden {
			found = append(found, dir.child(name))
		}
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("%q: no file has that name, or matches it", s.text)
	}
	return found, nil
}

// list returns the names in a directory, in order.
func (o *opener) list(ctx context.Context, dir Side) (names []string, _ error) {
	if dir.local != "" {
		entries, err := os.ReadDir(dir.local)
		for _, e := range entries {
			names = append(names, e.Name())
		}
		return names, err
	}
	opened, err := o.open(ctx, dir)
	if err != nil {
		return nil, err
	}
	entries, err := transfer.List(opened.Place)
	for _, e := range entries {
		names = append(names, e.Path)
	}
	return names, err
}

// checkNamesDiffer refuses sources of which one would replace another. Directories are merged.
func checkNamesDiffer(sources []source) error {
	firstByName := map[string]*source{}
	for i, from := range sources {
		first := firstByName[from.name]
		if first == nil {
			firstByName[from.name] = &sources[i]
		} else if first.text != from.text && (!first.kind.IsDir() || !from.kind.IsDir()) {
			return fmt.Errorf("%q and %q would have the same name; copy them apart", first.text, from.text)
		}
	}
	return nil
}
