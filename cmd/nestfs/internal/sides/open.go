package sides

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path"
	"sync/atomic"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/admin"
	"github.com/nestfs/nestfs/cmd/nestfs/internal/cluster"
	"github.com/nestfs/nestfs/cmd/nestfs/internal/session"
	"github.com/nestfs/nestfs/cmd/nestfs/internal/transfer"
	"github.com/nestfs/nestfs/nfsserver/hardclient"
)

// An openSide is a side that is ready to be read or written.
type openSide struct {
	transfer.Place
	session *session.Session // nil on this machine
	// fullPath is the volume or the server's address, and the path in it. It is "" on this machine.
	fullPath string
	// top is the path on the server at which a side's own begins, and fullTop the same as a fullPath.
	top, fullTop string
	// imageSize is not 0 for a Block claim, whose place is its image.
	image     string
	imageSize int64
	// sync, if not nil, syncs what NFS has no call for, such as an empty directory.
	sync func(context.Context) error
}

// Claims say where claims are.
type Claims struct {
	Cluster cluster.Config
	// Namespace is for a claim that names none. It is "" for the context's.
	Namespace string
	// Say is told of a claim that is awaited or made.
	Say func(string)
}

// An Access is what a side is opened for.
type Access int

// The kinds of access.
const (
	Write Access = iota
	Read
	ReadInstant // from a copy of a claim, as it is at one instant
)

// connect reaches the claim or the server of a side. The result has no place yet.
func (c Claims) connect(ctx context.Context, s Side, a Access) (e openSide, _ error) {
	if s.local != "" {
		return e, nil
	}
	r, err := c.routeTo(ctx, s, a)
	if err != nil {
		return e, err
	}
	// Each connection gets an instant of its own, so none may follow the one that is read.
	var isConnected atomic.Bool
	e.session, err = session.Connect(ctx, func(ctx context.Context) (net.Conn, error) {
		if a == ReadInstant && isConnected.Load() {
			return nil, hardclient.Final(errors.New("the server has restarted or is cut off; run the backup again"))
		}
		conn, err := r.dial(ctx)
		if _, isRefusal := errors.AsType[admin.Refusal](err); isRefusal {
			return nil, hardclient.Final(err)
		}
		return conn, err
	}, func() bool { return r.opened.OnlyVersion3 })
	if err != nil {
		return e, r.explain(err)
	}
	isConnected.Store(true)
	if r.opened.Image != "" && r.subdirectory != "" {
		e.session.Close()
		return e, fmt.Errorf("the PV of %s names a directory in a Block volume; correct its path", s.claim)
	}
	e.top, e.fullTop, e.sync = r.top(), r.fullTop, r.sync
	e.image, e.imageSize = r.opened.Image, r.opened.ImageSize
	return e, nil
}

// at opens a side on the connection that e has.
func (e openSide) at(job *transfer.Job, s Side) (_ openSide, err error) {
	if s.local != "" {
		e.Place, err = job.Local(s.local)
		return e, err
	}
	within := path.Clean("/" + s.path)
	if e.image != "" && within != "/" {
		return e, fmt.Errorf("%s is a Block claim, which is copied whole; leave out the path", s.claim)
	}
	e.fullPath = path.Join(e.fullTop, within)
	e.Place, err = job.Remote(e.session, path.Join(e.top, within, e.image))
	if err != nil {
		return e, fmt.Errorf("%q: %w", s.text, err)
	}
	return e, nil
}
