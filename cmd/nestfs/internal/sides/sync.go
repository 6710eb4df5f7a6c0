package sides

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/transfer"
)

// Sync makes one side like another, and returns when all is on its disk. Unlike
// in Run, a directory never goes into the destination. A single file does.
func (c *Copy) Sync(ctx context.Context, from, to Side, o transfer.SyncOptions) (*transfer.Plan, error) {
	if from == Tar || to == Tar {
		return nil, errors.New("a tar stream cannot be compared; use nestfs cp")
	}
	source, err := c.Claims.Open(ctx, &c.Job, from, Read)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	access := Write
	if o.DryRun {
		access = Read
	}
	target, err := c.Claims.Open(ctx, &c.Job, to, access)
	if err != nil {
		return nil, err
	}
	defer target.Close()
	if target.session != nil {
		target.session.OutlastInterrupt()
	}
	place, err := syncTarget(from, to, source, target)
	if err != nil {
		return nil, err
	}
	if c.Watch != nil && !o.DryRun {
		defer c.Watch()()
	}
	plan, err := c.Job.Sync(ctx, source.Place, place, o)
	if err == nil && target.sync != nil && !o.DryRun {
		err = target.sync(ctx)
	}
	return plan, to.explainFull(err)
}

// syncTarget returns the place that is to be like the source.
func syncTarget(from, to Side, source, target Opened) (transfer.Place, error) {
	place := target.Place
	if source.imageSize > 0 || target.imageSize > 0 {
		return place, errors.New("a Block claim has no files to compare; nestfs cp copies it whole")
	}
	name, kind, err := describeSource(from, source)
	switch {
	case err != nil:
		return place, fmt.Errorf("%s: %w", from.text, transfer.WithoutPath(err))
	case kind.IsDir():
		name = "."
	case target.isDir():
		place.Name = name
	case to.mustBeDir():
		return place, fmt.Errorf("%s: there is no such directory", to.text)
	}
	if at := target.pathFor(name); isWithin(at, source.fullPath) || isWithin(source.fullPath, at) {
		return place, transfer.ErrOverlap
	}
	return place, nil
}

// explainFull adds the remedy to an error that says that a destination has no room.
func (s Side) explainFull(err error) error {
	if !errors.Is(err, syscall.ENOSPC) || !s.IsRemote() {
		return err
	}
	volume := "the volume"
	if s.IsClaim() {
		volume = "the claim " + s.claim
	}
	return fmt.Errorf("%w; %s or its server's disk is full, so grow it, or delete files with nestfs du and rm",
		err, volume)
}
