package sides

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/transfer"
)

// ParseRemote reads sides that must each be [NAMESPACE/]CLAIM:PATH or nfs://HOST[:PORT]/PATH.
func ParseRemote(texts []string) (all []Side, _ error) {
	for _, text := range texts {
		s, err := Parse(text)
		if err != nil {
			return nil, err
		} else if !s.IsRemote() {
			return nil, fmt.Errorf("%q is not in a claim; write [NAMESPACE/]CLAIM:PATH or nfs://HOST[:PORT]/PATH", text)
		}
		all = append(all, s)
	}
	return all, nil
}

// each uses some remote sides in turn, and returns the failures. As rm and cat
// do, it goes on after one. It does not ask again for a server that it could not reach.
func (o *opener) each(ctx context.Context, all []Side, use func(Side) error) (failures []error) {
	unreached := map[host]bool{}
	for _, s := range all {
		if unreached[s.host()] {
			continue
		}
		err := use(s)
		if ctx.Err() != nil {
			return []error{errors.New("the command was interrupted before it was complete")}
		} else if err != nil {
			_, isReached := o.connectedByHost[s.host()]
			failures, unreached[s.host()] = append(failures, err), !isReached
		}
	}
	return failures
}

// isAbsent reports whether an error says that a path does not exist on a server that was reached.
func isAbsent(err error) bool { return isMissing(err) || errors.Is(err, errAbsent) }

var errAbsent = errors.New("no such file or directory")

// with runs an action on a side that exists, and names the side in its failure.
func (o *opener) with(ctx context.Context, s Side, act func(Opened) error) error {
	opened, err := o.open(ctx, s)
	if err != nil {
		return err
	}
	if _, _, err = describeSource(s, opened); errors.Is(err, fs.ErrNotExist) {
		err = errAbsent
	} else if err == nil {
		err = act(opened)
	}
	if err != nil {
		return fmt.Errorf("%q: %w", s.text, err)
	}
	return nil
}

// Cat writes the data of some remote files, and returns the failures. Wildcards count as in a copy.
func (c Claims) Cat(ctx context.Context, files []Side, w io.Writer) []error {
	o := opener{claims: c, job: &transfer.Job{InFlight: transfer.DefaultInFlight}, access: Read}
	defer o.close()
	cat := func(s Side) error {
		return o.with(ctx, s, func(file Opened) error { return transfer.Cat(ctx, file.Place, w) })
	}
	return o.each(ctx, files, func(s Side) error {
		if err := cat(s); !isAbsent(err) || !strings.ContainsAny(s.path, wildcards) {
			return err
		}
		matches, err := o.expand(ctx, s)
		return cmp.Or(err, errors.Join(o.each(ctx, matches, cat)...))
	})
}

// A Removal says what rm may do.
type Removal struct {
	// Recursive allows a directory, and All the top of a volume.
	Recursive, All bool
	// Force passes over a path that does not exist.
	Force bool
}

// Remove removes some remote paths, and returns the failures. The top of a volume, and DIR/., are only emptied.
func (c Claims) Remove(ctx context.Context, paths []Side, r Removal, warn func(string)) []error {
	o := opener{claims: c, job: &transfer.Job{InFlight: transfer.DefaultInFlight, Warn: warn}, access: Write}
	defer o.close()
	failures := o.each(ctx, paths, func(s Side) error {
		// A name that is gone must not be taken for a pattern, which would remove others.
		switch err := o.with(ctx, s, func(opened Opened) error { return r.run(ctx, o.job, s, opened) }); {
		case isAbsent(err) && strings.Contains(s.path, "*"):
			return fmt.Errorf("%w; rm expands no wildcards, so name each path, or DIR/. for all in a directory", err)
		case isAbsent(err) && r.Force:
			return nil
		default:
			return err
		}
	})
	for _, connected := range o.connectedByHost {
		if connected.sync == nil || ctx.Err() != nil {
			continue
		}
		if err := connected.sync(ctx); err != nil {
			failures = append(failures, err)
		}
	}
	return failures
}

func (r Removal) run(ctx context.Context, job *transfer.Job, s Side, opened Opened) error {
	if opened.imageSize > 0 {
		return errors.New("a Block claim has no files to remove; delete the claim, or overwrite it with nestfs cp")
	}
	// A name before .. may be a link, or missing, and the directory above it is not the one to guess at.
	if slices.Contains(strings.Split(s.path, "/"), "..") {
		return errors.New("a path with .. is not removed; write it without")
	}
	opened.session.OutlastInterrupt()
	isTop, err := transfer.IsTop(opened.Place)
	isTop = isTop || path.Clean("/"+s.path) == "/"
	switch {
	case err != nil:
		return err
	case isTop && (!r.All || !r.Recursive):
		return errors.New("that is the whole volume; to remove all that is in it, pass -r --all")
	case opened.isDir() && !r.Recursive:
		return errors.New("it is a directory; pass -r to remove it, with all that is in it")
	case isTop || s.baseName() == ".":
		return job.Empty(ctx, opened.Place)
	}
	return job.Remove(ctx, opened.Place)
}
