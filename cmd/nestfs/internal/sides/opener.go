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

	connectedByHost map[host]Opened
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
func (o *opener) open(ctx context.Context, s Side) (_ Opened, err error) {
	at := s.host()
	connected, isKnown := o.connectedByHost[at]
	if !isKnown {
		if connected, err = o.claims.connect(ctx, s, o.access); err != nil {
			return Opened{}, err
		}
		if o.connectedByHost == nil {
			o.connectedByHost = map[host]Opened{}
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
