package sides

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"path"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/admin"
	"github.com/nestfs/nestfs/cmd/nestfs/internal/cluster"
	"github.com/nestfs/nestfs/cmd/nestfs/internal/locate"
	"github.com/nestfs/nestfs/provisioner/lookup"
)

// A route is the way to the server of a side that is not on this machine.
type route struct {
	side Side
	dial func(context.Context) (net.Conn, error)
	// fullTop is the volume or the server's address, and the path in it at which the side's own begins.
	fullTop string

	// The rest is for a claim. The first dial that succeeds sets opened.
	opened       admin.Opened
	subdirectory string
	sync         func(context.Context) error
}

// top returns the path on the server at which the side's own begins.
func (r *route) top() string { return path.Join("/", r.opened.Path, r.subdirectory) }

// explain names the side in a failure to connect. A claim's failures name it already.
func (r *route) explain(err error) error {
	if r.side.IsClaim() {
		return err
	}
	return fmt.Errorf("%s: %w", r.side.text, err)
}

func (c Claims) routeTo(ctx context.Context, s Side, a Access) (*route, error) {
	if !s.IsClaim() {
		return &route{side: s, fullTop: s.address, dial: func(ctx context.Context) (net.Conn, error) {
			return (&net.Dialer{Timeout: cluster.Timeout}).DialContext(ctx, "tcp", s.address)
		}}, nil
	}
	api, err := c.clusterOf(s)
	if err != nil {
		return nil, err
	}
	found, err := lookup.Claim(ctx, api.Client, api.Namespace, s.claim, c.Say)
	if err != nil {
		return nil, err
	}
	server := locate.InPod(api, found.Server)
	r := &route{
		side: s, fullTop: path.Join(found.Volume, found.Subdirectory),
		subdirectory: found.Subdirectory, sync: server.Sync,
	}
	// With the same token, each connection gets the same handles and locks.
	o := admin.Opening{Volume: found.Volume, Token: rand.Text(), ReadOnly: a != Write, Instant: a == ReadInstant}
	r.dial = func(ctx context.Context) (net.Conn, error) {
		conn, opened, err := server.Open(ctx, o)
		if err == nil && r.opened.Path == "" {
			r.opened = opened
		}
		return conn, err
	}
	return r, nil
}

// clusterOf returns the way to a claim's cluster, with the claim's namespace.
func (c Claims) clusterOf(s Side) (cluster.API, error) {
	api, err := c.Cluster.Connect(cluster.Timeout)
	if err != nil {
		return api, fmt.Errorf("%s is a claim, and %w; a local path with a colon needs ./ before it", s.text, err)
	}
	api.Namespace = cmp.Or(s.namespace, c.Namespace, api.Namespace)
	return api, nil
}
