//go:build kernel

package kernel

import (
	"fmt"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/nfsclient"
	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/must"
)

// A client that outlives a takeover looks a name up again only if its handle is stale, and not if it is bad.
func TestGaneshasOwnHandlesAreStale(t *testing.T) {
	rig.Need(t, "ganesha.nfsd", "rpcbind")
	rig.InNamespace(t, func(t *testing.T) {
		dir := rig.Dir(t)
		sh(t, dir, "touch f; ip addr add 127.0.0.2/8 dev lo") // or Ganesha resolves no IPv4 address
		g := must.Get(rig.StartGanesha(dir, dir))(t)
		defer g.Stop()
		theirs3 := must.Get(nfsclient.Dial(t.Context(), g.NFS, time.Minute))(t)
		defer theirs3.Close()
		theirs4 := must.Get(theirs3.Version41("client"))(t)
		root3, root4 := must.Get(g.Root(dir))(t), must.Get(theirs4.Mount("/e"))(t)

		ours3, _ := rig.Connect(t, open(t, &rig.Server{}).Addr(), "/")
		ours4 := must.Get(ours3.Version41("client"))(t)
		for c, handles := range map[*nfsclient.Client][]nfsclient.Handle{
			ours3: {root3, rig.Lookup(t, theirs3, root3, "f")},
			ours4: {root4, rig.Lookup(t, theirs4, root4, "f"), must.Get(theirs4.Mount("/"))(t)},
		} {
			for _, h := range handles {
				_, err := c.GetAttr(h)
				must.Equal(t, fmt.Sprintf("the handle %x", h), err, error(unix.ESTALE))
			}
		}
	})
}
