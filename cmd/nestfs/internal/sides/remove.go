package sides

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/transfer"
)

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
		switch err := o.with(ctx, s, func(opened openSide) error { return r.run(ctx, o.job, s, opened) }); {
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

func (r Removal) run(ctx context.Context, job *transfer.Job, s Side, opened openSide) error {
	if opened.imageSize > 0 {
		return errors.New("a Block claim has no files to remove; delete the claim, or overwrite it with nestfs cp")
	}
	if s.climbs() {
		return errors.New("a path with .. is not removed; write it without")
	}
	opened.session.OutlastInterrupt()
	isTop, err := transfer.IsTop(opened.Place)
	isTop = isTop || s.cleaned().path == ""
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
