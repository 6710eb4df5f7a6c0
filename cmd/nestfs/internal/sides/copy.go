package sides

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/transfer"
)

// A Copy moves files from one side to another.
type Copy struct {
	Claims Claims
	Job    transfer.Job
	// In and Out are the streams of the side Tar.
	In  io.Reader
	Out io.Writer
	// Instant reads a claim as it is at one instant. Restoring gives the top directory its attributes too.
	Instant, Restoring bool
	// MustBeEmpty refuses a destination that holds anything.
	MustBeEmpty bool
	// Watch, if not nil, is called as the first file starts to move, and its result after the last.
	Watch func() (stop func())
}

// Run opens both sides, and returns when all is on the destination's disk.
func (c *Copy) Run(ctx context.Context, from, to Side) (err error) {
	var source, target Opened
	access := Read
	if c.Instant {
		access, c.Job.StillSource = ReadInstant, true
	}
	if from != Tar {
		if source, err = c.Claims.Open(ctx, &c.Job, from, access); err != nil {
			return err
		}
		defer source.Close()
	}
	if to != Tar {
		if target, err = c.Claims.Open(ctx, &c.Job, to, Write); err != nil {
			return err
		}
		defer target.Close()
		if target.session != nil {
			target.session.OutlastInterrupt()
		}
	}
	tree, sink, err := c.prepare(from, to, source, target)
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

// prepare decides, as cp does, whether the source goes into the target or becomes it.
func (c *Copy) prepare(from, to Side, source, target Opened) (transfer.Source, transfer.Sink, error) {
	name, kind, err := describeSource(from, source)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", from.text, transfer.WithoutPath(err))
	}
	if isWithin(target.pathFor(name), source.fullPath) {
		return nil, nil, fmt.Errorf("%s: %w", from.text, transfer.ErrIntoItself)
	}
	if c.MustBeEmpty {
		if empty, err := transfer.IsEmpty(target.Place); err != nil || !empty {
			return nil, nil, cmp.Or(err, errors.New("the claim is not empty; use a new one, or pass --overwrite"))
		}
	}
	var sink transfer.Sink
	switch {
	case to == Tar:
		sink = c.Job.ToTar(c.Out)
	case target.imageSize > 0:
		sink, err = transfer.OverImage(target.Place, target.imageSize)
	case target.isDir():
		sink, err = c.Job.Into(target.Place, c.Restoring)
	case kind.IsDir():
		name = "."
		sink, err = c.Job.Into(target.Place, true)
	case to.mustBeDir():
		err = errors.New("there is no such directory")
	case kind.IsRegular() && target.isSpecial():
		err = errors.New("that is a link or a special file; name a file, a directory, or - for standard output")
	default:
		name = target.Name
		sink, err = c.Job.Into(target.Parent(), false)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", to.text, transfer.WithoutPath(err))
	}
	switch {
	case from == Tar:
		return c.Job.FromTar(c.In), sink, nil
	case to == Tar || !kind.IsDir() || target.imageSize > 0:
		return source.Source(name), sink, nil
	}
	tree, err := source.SourceFor(target.Place, name)
	if err != nil {
		return nil, nil, fmt.Errorf("copy %s to %s: %w", from.text, to.text, transfer.WithoutPath(err))
	}
	return tree, sink, nil
}

// describeSource returns the name that a source has in a directory that it is copied to, and its type.
func describeSource(from Side, source Opened) (name string, kind fs.FileMode, _ error) {
	if from == Tar {
		return ".", fs.ModeDir, nil
	}
	top, err := source.Stat()
	switch {
	case err != nil:
		return "", 0, err
	case source.imageSize > 0:
		return from.claim + ".img", top.Mode, nil
	case from.mustBeDir() && !top.Mode.IsDir():
		return "", 0, errors.New("that is not a directory; links in a volume are not followed")
	}
	return from.baseName(), top.Mode, nil
}

func (e Opened) isDir() bool { return e.Name == "." }

func (e Opened) isSpecial() bool {
	old, err := e.Stat()
	return err == nil && !old.Mode.IsRegular()
}

// pathFor returns the full path that a source of that name gets.
func (e Opened) pathFor(name string) string {
	if e.fullPath != "" && e.isDir() {
		return path.Join(e.fullPath, name)
	}
	return e.fullPath
}

func isWithin(inner, outer string) bool {
	return outer != "" && strings.HasPrefix(inner+"/", outer+"/")
}
