package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/transfer"
)

// prepare decides, as cp does, whether the source goes into the target or becomes it.
func (c *copyCommand) prepare(from, to side, source, target openSide) (transfer.Source, transfer.Sink, error) {
	name, kind, err := describeSource(from, source)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", from.text, withoutPath(err))
	}
	if isWithin(target.pathFor(name), source.fullPath) {
		return nil, nil, fmt.Errorf("%s: %w", from.text, transfer.ErrIntoItself)
	}
	if c.mustBeEmpty {
		if empty, err := transfer.IsEmpty(target.Place); err != nil || !empty {
			return nil, nil, cmp.Or(err, errors.New("the claim is not empty; use a new one, or pass --overwrite"))
		}
	}
	var sink transfer.Sink
	switch {
	case to.isTar():
		sink = c.job.ToTar(c.OutOrStdout())
	case target.imageSize > 0:
		sink, err = target.session.OverImage(target.Place, target.imageSize)
	case target.isDir():
		sink, err = c.job.Into(target.Place, c.restoring)
	case kind.IsDir():
		name = "."
		sink, err = c.job.Into(target.Place, true)
	case to.mustBeDir():
		err = errors.New("there is no such directory")
	case kind.IsRegular() && target.isSpecial():
		err = errors.New("that is a link or a special file; name a file, a directory, or - for standard output")
	default:
		name = target.Name
		sink, err = c.job.Into(target.Parent(), false)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", to.text, withoutPath(err))
	}
	switch {
	case from.isTar():
		return c.job.FromTar(c.InOrStdin()), sink, nil
	case to.isTar() || !kind.IsDir() || target.imageSize > 0:
		return source.Source(name), sink, nil
	}
	tree, err := source.SourceFor(target.Place, name)
	if err != nil {
		return nil, nil, fmt.Errorf("copy %s to %s: %w", from.text, to.text, withoutPath(err))
	}
	return tree, sink, nil
}

// describeSource returns the name that a source has in a directory that it is copied to, and its type.
func describeSource(from side, source openSide) (name string, kind fs.FileMode, _ error) {
	if from.isTar() {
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

func (s side) mustBeDir() bool {
	return strings.HasSuffix(s.text, "/") || strings.HasSuffix(s.text, "/.")
}

func (e openSide) isDir() bool { return e.Name == "." }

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

func withoutPath(err error) error {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		return inner.Err
	}
	return err
}
