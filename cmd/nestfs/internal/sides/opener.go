package sides

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/transfer"
)

// An opener opens any number of sides, with one connection for each claim or server.
type opener struct {
	claims Claims
	job    *transfer.Job
	access Access

	connectedByHost map[host]openSide
	places          []transfer.Place
}

// A host is a side without its path.
type host struct{ namespace, claim, address string }

func (s Side) host() host { return host{s.namespace, s.claim, s.address} }

// A missingError says that the directory which a side is in does not exist.
// It is not a missing kubeconfig, which is an fs.ErrNotExist too.
type missingError struct{ error }

func (e missingError) Unwrap() error { return e.error }

func isMissing(err error) bool {
	_, is := errors.AsType[missingError](err)
	return is
}

// open returns a side that lasts until the opener is closed.
func (o *opener) open(ctx context.Context, s Side) (_ openSide, err error) {
	at := s.host()
	connected, isKnown := o.connectedByHost[at]
	if !isKnown {
		if connected, err = o.claims.connect(ctx, s, o.access); err != nil {
			return openSide{}, err
		}
		if o.connectedByHost == nil {
			o.connectedByHost = map[host]openSide{}
		}
		o.connectedByHost[at] = connected
	}
	e, err := connected.at(o.job, s)
	if errors.Is(err, fs.ErrNotExist) {
		return e, missingError{err}
	} else if err == nil {
		o.places = append(o.places, e.Place)
	}
	return e, err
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
func (o *opener) with(ctx context.Context, s Side, act func(openSide) error) error {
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

// makeDirs makes a directory and those that lead to it. It leaves a Block claim's image alone.
func (o *opener) makeDirs(ctx context.Context, dir Side) error {
	e, err := o.open(ctx, dir)
	if isMissing(err) && dir.baseName() != "." {
		if err := o.makeDirs(ctx, dir.parent()); err != nil {
			return err
		}
		e, err = o.open(ctx, dir)
	}
	if err != nil || e.isDir() || e.imageSize > 0 {
		return err
	}
	if err := o.job.Mkdir(e.Place); err != nil {
		return fmt.Errorf("make %s: %w", dir.text, transfer.WithoutPath(err))
	}
	return nil
}

func (o *opener) close() {
	for _, p := range o.places {
		p.Close()
	}
	for _, connected := range o.connectedByHost {
		if connected.session != nil {
			connected.session.Close()
		}
	}
}
