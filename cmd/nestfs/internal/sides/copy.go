package sides

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"syscall"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/transfer"
)

// ErrNoDirectory says that a copy failed for want of a directory which MakePath would make.
var ErrNoDirectory = errors.New("there is no such directory")

// A Copy moves files from some sides to another.
type Copy struct {
	Claims Claims
	Job    transfer.Job
	// In and Out are the streams of the side Tar.
	In  io.Reader
	Out io.Writer
	// Instant reads a claim as it is at one instant, and has an archive describe the claim.
	// Restoring gives the top directory its attributes too.
	Instant, Restoring bool
	// MustBeEmpty refuses a destination that holds anything.
	MustBeEmpty bool
	// MakePath makes the directories that lead to the destination, and that too if it has to be one.
	MakePath bool
	// Watch, if not nil, is called as the first file starts to move, and its result after the last.
	Watch func() (stop func())
}

// Run is RunAll for one source.
func (c *Copy) Run(ctx context.Context, from, to Side) error { return c.RunAll(ctx, []Side{from}, to) }

// RunAll opens every side before it writes anything, and returns when all is on the destination's disk.
func (c *Copy) RunAll(ctx context.Context, from []Side, to Side) error {
	reading := opener{claims: c.Claims, job: &c.Job, access: Read}
	if c.Instant {
		reading.access, c.Job.StillSource = ReadInstant, true
	}
	defer reading.close()
	sources, err := reading.openSources(ctx, from)
	if err != nil {
		return err
	}
	writing := opener{claims: c.Claims, job: &c.Job, access: Write}
	defer writing.close()
	target, err := c.openTarget(ctx, &writing, to, len(sources) > 1)
	if err != nil {
		return err
	}
	tree, sink, err := c.prepare(ctx, sources, to, target)
	if err != nil {
		return err
	}
	if c.Watch != nil {
		defer c.Watch()()
	}
	err = c.Job.Copy(ctx, tree, sink)
	if err == nil && target.sync != nil {
		err = target.sync(ctx)
	}
	return to.explainFull(err)
}

func (c *Copy) openTarget(ctx context.Context, o *opener, to Side, takesSeveral bool) (target openSide, err error) {
	if to == Tar {
		return target, nil
	}
	dir := to.parent()
	if takesSeveral || to.mustBeDir() {
		dir = to.cleaned()
	}
	if c.MakePath {
		if err := o.makeDirs(ctx, dir); err != nil {
			return target, err
		}
	}
	if target, err = o.open(ctx, to); isMissing(err) {
		return target, fmt.Errorf("%s: %w", dir.text, ErrNoDirectory)
	} else if err != nil {
		return target, err
	}
	if target.session != nil {
		target.session.OutlastInterrupt()
	}
	if takesSeveral && !target.isDir() {
		return target, fmt.Errorf("%s: several sources need a directory, and %w", to.text, target.whyNoDir())
	}
	return target, nil
}

// prepare checks each source against the target, and joins their trees.
func (c *Copy) prepare(
	ctx context.Context, sources []source, to Side, target openSide,
) (transfer.Source, transfer.Sink, error) {
	for _, from := range sources {
		if isWithin(target.pathFor(from.name), from.fullPath) {
			return nil, nil, fmt.Errorf("%q: %w", from.text, transfer.ErrIntoItself)
		}
	}
	if c.MustBeEmpty {
		if empty, err := transfer.IsEmpty(target.Place); err != nil || !empty {
			return nil, nil, cmp.Or(err, errors.New("the claim is not empty; use a new one, or pass --overwrite"))
		}
	}
	sink, newName, err := c.sinkFor(ctx, sources[0], to, target)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", to.text, transfer.WithoutPath(err))
	}
	if sources[0].Side == Tar {
		return c.Job.FromTar(c.In), sink, nil
	}
	trees := make([]transfer.Source, len(sources))
	for i, from := range sources {
		name := cmp.Or(newName, from.name)
		if to == Tar || !from.kind.IsDir() || target.imageSize > 0 {
			trees[i] = from.Source(name)
		} else if trees[i], err = from.SourceFor(target.Place, name); err != nil {
			return nil, nil, fmt.Errorf("copy %q to %s: %w", from.text, to.text, transfer.WithoutPath(err))
		}
	}
	return transfer.Chain(trees), sink, nil
}

// sinkFor decides, as cp does, whether a source goes into the target or becomes it, and so takes a new name.
func (c *Copy) sinkFor(
	ctx context.Context, from source, to Side, target openSide,
) (sink transfer.Sink, newName string, err error) {
	switch {
	case to == Tar && c.Instant:
		sink, err = c.toBackup(ctx, from.Side)
	case to == Tar:
		sink, err = c.Job.ToTar(c.Out, "")
	case target.imageSize > 0:
		sink, err = transfer.OverImage(target.Place, target.imageSize)
	case target.isDir():
		sink, err = c.Job.Into(target.Place, c.Restoring)
	case from.kind.IsDir():
		newName = "."
		sink, err = c.Job.Into(target.Place, true)
	case to.mustBeDir():
		err = target.whyNoDir()
	case from.kind.IsRegular() && target.isSpecial():
		err = errors.New("that is a link or a special file; name a file, a directory, or - for standard output")
	default:
		newName = target.Name
		sink, err = c.Job.Into(target.Parent(), false)
	}
	return sink, newName, err
}

func (e openSide) isDir() bool { return e.Name == "." }

func (e openSide) whyNoDir() error {
	if e.imageSize > 0 {
		return errors.New("a Block claim takes one file, which becomes its image")
	} else if _, err := e.Stat(); err == nil {
		return errors.New("that is not a directory")
	}
	return ErrNoDirectory
}

func (e openSide) isSpecial() bool {
	old, err := e.Stat()
	return err == nil && !old.Mode.IsRegular()
}

// pathFor returns the full path that a source of that name gets.
func (e openSide) pathFor(name string) string {
	if e.fullPath != "" && e.isDir() {
		return path.Join(e.fullPath, name)
	}
	return e.fullPath
}

func isWithin(inner, outer string) bool {
	return outer != "" && strings.HasPrefix(inner+"/", outer+"/")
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
