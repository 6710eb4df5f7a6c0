package sides

import (
	"context"
	"errors"
	"fmt"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/transfer"
)

// Sync makes one side like another, and returns when all is on its disk. Unlike
// in Run, a directory never goes into the destination. A single file does.
func (c *Copy) Sync(ctx context.Context, from, to Side, o transfer.SyncOptions) (*transfer.Plan, error) {
	if from == Tar || to == Tar {
		return nil, errors.New("a tar stream cannot be compared; use nestfs cp")
	}
	if o.Delete && (from.climbs() || to.climbs()) {
		return nil, errors.New("--delete takes no path with .. in a claim or on a server; write it without")
	}
	reading := opener{claims: c.Claims, job: &c.Job, access: Read}
	defer reading.close()
	sources, err := reading.appendSource(ctx, nil, from)
	if err != nil {
		return nil, err
	}
	if sources[0].kind.IsDir() {
		to = to.cleaned() // with a slash, MakePath would make it, and it would not take the source's mode
	}
	writing := opener{claims: c.Claims, job: &c.Job, access: Write}
	if o.DryRun {
		writing.access, c.MakePath = Read, false
	}
	defer writing.close()
	target, err := c.openTarget(ctx, &writing, to, false)
	if err != nil {
		return nil, err
	}
	place, err := syncTarget(sources[0], to, target)
	if err != nil {
		return nil, err
	}
	if c.Watch != nil && !o.DryRun {
		defer c.Watch()()
	}
	plan, err := c.Job.Sync(ctx, sources[0].Place, place, o)
	if err == nil && target.sync != nil && !o.DryRun {
		err = target.sync(ctx)
	}
	return plan, to.explainFull(err)
}

// syncTarget returns the place that is to be like the source.
func syncTarget(from source, to Side, target openSide) (transfer.Place, error) {
	place, name := target.Place, from.name
	switch {
	case from.imageSize > 0 || target.imageSize > 0:
		return place, errors.New("a Block claim has no files to compare; nestfs cp copies it whole")
	case from.kind.IsDir():
		name = "."
	case target.isDir():
		place.Name = name
	case to.mustBeDir():
		return place, fmt.Errorf("%s: %w", to.text, target.whyNoDir())
	}
	if at := target.pathFor(name); isWithin(at, from.fullPath) || isWithin(from.fullPath, at) {
		return place, transfer.ErrOverlap
	}
	return place, nil
}
