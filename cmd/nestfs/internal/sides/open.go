package sides

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"path"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/admin"
	"github.com/nestfs/nestfs/cmd/nestfs/internal/cluster"
	"github.com/nestfs/nestfs/cmd/nestfs/internal/locate"
	"github.com/nestfs/nestfs/cmd/nestfs/internal/redial"
	"github.com/nestfs/nestfs/cmd/nestfs/internal/transfer"
	"github.com/nestfs/nestfs/provisioner/lookup"
)

// An Opened is a side that is ready to be read or written.
type Opened struct {
	transfer.Place
	session *redial.Session // nil on this machine
	// fullPath is the volume or the server's address, and the path in it. It is "" on this machine.
	fullPath string
	// imageSize is not 0 for a Block claim, whose place is its image.
	imageSize int64
	// sync, if not nil, syncs what NFS has no call for, such as an empty directory.
	sync func(context.Context) error
}

// Close lets go of the place, and of its server.
func (e Opened) Close() {
	e.Place.Close()
	if e.session != nil {
		e.session.Close()
	}
}

// Claims say where claims are.
type Claims struct {
	Cluster cluster.Config
	// Namespace is for a claim that names none. It is "" for the context's.
	Namespace string
}

// An Access is what a side is opened for.
type Access int

// The kinds of access.
const (
	Write Access = iota
	Read
	ReadInstant // from a copy of a claim, as it is at one instant
)

// Open opens any side but a tar stream.
func (c Claims) Open(ctx context.Context, job *transfer.Job, s Side, a Access) (e Opened, err error) {
	switch {
	case s.local != "":
		e.Place, err = job.Local(s.local)
		return e, err
	case s.claim != "":
		return c.openClaim(ctx, job, s, a)
	}
	e.session, err = redial.Connect(ctx, func(ctx context.Context) (net.Conn, error) {
		return (&net.Dialer{Timeout: cluster.Timeout}).DialContext(ctx, "tcp", s.address)
	})
	if err == nil {
		e.fullPath = path.Join(s.address, path.Clean("/"+s.path))
		e.Place, err = job.Remote(e.session, s.path)
	}
	if err != nil {
		return e, fmt.Errorf("%s: %w", s.text, err)
	}
	return e, nil
}

func (c Claims) openClaim(ctx context.Context, job *transfer.Job, s Side, a Access) (e Opened, _ error) {
	api, err := c.Cluster.Connect(cluster.Timeout)
	if err != nil {
		return e, fmt.Errorf("%s is a claim, and %w; a local path with a colon needs ./ before it", s.text, err)
	}
	found, err := lookup.Claim(ctx, api.Client, cmp.Or(s.namespace, c.Namespace, api.Namespace), s.claim)
	if err != nil {
		return e, err
	}
	server := locate.InPod(api, found.Server)
	o := admin.Opening{Volume: found.Volume, Token: rand.Text(), ReadOnly: a != Write, Instant: a == ReadInstant}
	var opened admin.Opened
	e.session, err = redial.Connect(ctx, func(ctx context.Context) (net.Conn, error) {
		if o.Instant && opened.Path != "" {
			return nil, redial.Final(errors.New("the server has restarted or is cut off; run the backup again"))
		}
		conn, now, err := server.Open(ctx, o)
		if _, isRefusal := errors.AsType[admin.Refusal](err); isRefusal {
			return nil, redial.Final(err)
		} else if err == nil && opened.Path == "" {
			opened = now
		}
		return conn, err
	})
	if err != nil {
		return e, err
	}
	within := path.Join("/", found.Subdirectory, path.Clean("/"+s.path))
	if opened.Image != "" && within != "/" {
		return e, fmt.Errorf("%s is a Block claim, which is copied whole; leave out the path", s.claim)
	}
	e.fullPath, e.imageSize, e.sync = path.Join(found.Volume, within), opened.ImageSize, server.Sync
	e.Place, err = job.Remote(e.session, path.Join(opened.Path, within, opened.Image))
	return e, err
}
