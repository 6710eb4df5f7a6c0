package sides

import (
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

func (s Side) sharesServerWith(other Side) bool {
	return s.namespace == other.namespace && s.claim == other.claim && s.address == other.address
}

// each opens some remote sides in turn, and returns the failures. As rm and cat do, it goes on after one.
// Neighbours in the same claim share a connection.
func (c Claims) each(
	ctx context.Context, job *transfer.Job, all []Side, a Access, use func(Side, Opened) error,
) (failures []error) {
	for len(all) > 0 && ctx.Err() == nil {
		count := 1
		for count < len(all) && all[count].sharesServerWith(all[0]) {
			count++
		}
		failures, all = append(failures, c.eachOnServer(ctx, job, all[:count], a, use)...), all[count:]
	}
	if ctx.Err() != nil {
		return []error{errors.New("the command was interrupted before it was complete")}
	}
	return failures
}

func (c Claims) eachOnServer(
	ctx context.Context, job *transfer.Job, all []Side, a Access, use func(Side, Opened) error,
) (failures []error) {
	server, err := c.connect(ctx, all[0], a)
	if err != nil {
		return []error{err}
	}
	defer server.session.Close()
	for _, s := range all {
		opened, err := server.at(job, s)
		if err == nil {
			if err = use(s, opened); err != nil {
				err = fmt.Errorf("%s: %w", s.text, err)
			}
		}
		if err != nil {
			failures = append(failures, pathError{err})
		}
	}
	if a == Write && server.sync != nil {
		if err := server.sync(ctx); err != nil {
			failures = append(failures, err)
		}
	}
	return failures
}

// A pathError is about a path on a server that was reached.
type pathError struct{ error }

func (e pathError) Unwrap() error { return e.error }

// Cat writes the data of some remote files, and returns the failures.
func (c Claims) Cat(ctx context.Context, files []Side, w io.Writer) []error {
	job := &transfer.Job{InFlight: transfer.DefaultInFlight}
	return c.each(ctx, job, files, Read, func(_ Side, file Opened) error { return transfer.Cat(ctx, file.Place, w) })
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
	job := &transfer.Job{InFlight: transfer.DefaultInFlight, Warn: warn}
	failures := c.each(ctx, job, paths, Write, func(s Side, opened Opened) error { return r.run(ctx, job, s, opened) })
	return slices.DeleteFunc(failures, func(err error) bool {
		_, isOfPath := errors.AsType[pathError](err)
		return r.Force && isOfPath && errors.Is(err, fs.ErrNotExist)
	})
}

func (r Removal) run(ctx context.Context, job *transfer.Job, s Side, opened Opened) error {
	if opened.imageSize > 0 {
		return errors.New("a Block claim has no files to remove; delete the claim, or overwrite it with nestfs cp")
	}
	// A name before .. may be a link, or missing, and the directory above it is not the one to guess at.
	if slices.Contains(strings.Split(s.path, "/"), "..") {
		return errors.New("a path with .. is not removed; write it without")
	}
	if _, _, err := describeSource(s, opened); err != nil {
		return err
	}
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
