//go:build linux

package sides

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"k8s.io/streaming/pkg/httpstream/wsstream"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/admin"
	"github.com/nestfs/nestfs/cmd/nestfs/internal/cluster"
	"github.com/nestfs/nestfs/nfsserver"
	"github.com/nestfs/nestfs/provisioner/inventory"
	"github.com/nestfs/nestfs/test/copytest"
	"github.com/nestfs/nestfs/test/must"
)

// A lender lends one directory as a volume, and another as its instant copy.
type lender struct {
	admin.Standalone
	live, instant inventory.Loan
}

func (l lender) Lend(context.Context, string) (inventory.Loan, error)     { return l.live, nil }
func (l lender) LendCopy(context.Context, string) (inventory.Loan, error) { return l.instant, nil }

// serveClaim runs a server, and an API server that has it in a pod, with the claim shop/data.
// The claim's files are in live, and its instant copy's in instant. A Block claim has an image of that name.
func serveClaim(t *testing.T, image string) (claims Claims, live, instant string) {
	dir, log := t.TempDir(), slog.New(slog.DiscardHandler)
	server, err := nfsserver.Open(nfsserver.Config{Dir: dir, Logger: log})
	must.OK(t, err)
	t.Cleanup(func() { must.OK(t, server.Shutdown(context.Background())) })
	loan := func(name string) inventory.Loan {
		must.OK(t, os.Mkdir(dir+"/"+name, 0o755))
		v, err := server.OpenVolume(nfsserver.VolumeConfig{Dir: name})
		must.OK(t, err)
		l := inventory.Loan{Volume: v, Image: image, Return: func() {}}
		if image != "" {
			l.ImageSize = 8
			copytest.WriteAt(t, dir+"/"+name+"/"+image, l.ImageSize, nil)
		}
		return l
	}
	socket, err := admin.Listen(server.StateDir())
	must.OK(t, err)
	handler := admin.Handler(server, lender{live: loan("live"), instant: loan("instant")}, log)
	web := &httptest.Server{Listener: socket, Config: &http.Server{Handler: handler}}
	web.Start()
	t.Cleanup(web.Close)
	api := httptest.NewServer(apiServer(admin.Local(dir, "")))
	t.Cleanup(api.Close)

	kubeconfig := t.TempDir() + "/config"
	must.OK(t, os.WriteFile(kubeconfig, nil, 0o600))
	config := cluster.Config{Kubeconfig: kubeconfig, Master: api.URL}
	return Claims{Cluster: config, Namespace: "shop"}, dir + "/live", dir + "/instant"
}

// apiServer answers an exec in the server's pod as the tunnel command would.
func apiServer(server admin.Client) http.Handler {
	mux := http.NewServeMux()
	for path, object := range map[string]string{
		"namespaces/shop/persistentvolumeclaims/data": `{"spec": {"volumeName": "pv"}, "status": {"phase": "Bound"}}`,
		"namespaces/nestfs/pods/server":               `{"spec": {"containers": [{"name": "nestfs"}]}}`,
		"persistentvolumes/pv": `{"metadata": {"annotations": {"nestfs.io/server": "nestfs/server"}},
			"spec": {"nfs": {"path": "/export/pv"}}}`,
	} {
		mux.HandleFunc("/api/v1/"+path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, object)
		})
	}
	mux.HandleFunc("/api/v1/namespaces/nestfs/pods/server/exec", func(w http.ResponseWriter, r *http.Request) {
		in, out := wsstream.ReadChannel, wsstream.WriteChannel
		conn := wsstream.NewConn(map[string]wsstream.ChannelProtocolConfig{
			"v5.channel.k8s.io": {Binary: true, Channels: []wsstream.ChannelType{in, out, out, out}},
		})
		if _, streams, err := conn.Open(w, r); err == nil {
			defer conn.Close()
			_ = server.Tunnel(context.Background(), streams[0], streams[1]) // the copy reports a failure
		}
	})
	return mux
}

func TestATreeGoesIntoAClaimAndComesOutTheSame(t *testing.T) {
	claims, live, _ := serveClaim(t, "")
	cp, tree, out := copier(func(c *Copy) { c.Claims = claims }), copytest.OddTree(t), t.TempDir()
	cp.Succeeds(t, tree, "data:")
	copytest.SameTree(t, live+"/tree", tree)
	cp.Succeeds(t, "shop/data:tree", out)
	copytest.SameTree(t, out+"/tree", tree)
	cp.Refuses(t, nil, "onto or into itself", "data:tree", "data:tree/a")
	cp.Refuses(t, nil, "there is no claim blog/data", tree, "blog/data:")
}

func TestABackupReadsTheInstantCopy(t *testing.T) {
	claims, live, instant := serveClaim(t, "")
	must.OK(t, os.WriteFile(live+"/later", nil, 0o644), os.WriteFile(instant+"/earlier", nil, 0o644))
	backup := copier(func(c *Copy) { c.Claims, c.Instant = claims, true })
	archive := string(backup.Pipe(t, nil, "data:", "-"))
	if !strings.Contains(archive, "earlier") || strings.Contains(archive, "later") {
		t.Errorf("the archive is %q", strings.ReplaceAll(archive, "\x00", ""))
	}
}

func TestABlockClaimIsCopiedWhole(t *testing.T) {
	claims, live, _ := serveClaim(t, "image")
	cp, here := copier(func(c *Copy) { c.Claims = claims }), t.TempDir()
	must.OK(t, os.WriteFile(here+"/small", []byte("data"), 0o644), os.WriteFile(here+"/large", make([]byte, 9), 0o644))
	cp.Succeeds(t, here+"/small", "data:")
	cp.Refuses(t, nil, "grow the claim", here+"/large", "data:")
	cp.Refuses(t, nil, "leave out the path", here+"/small", "data:image")
	cp.Succeeds(t, "data:", here)
	for _, image := range []string{live + "/image", here + "/data.img"} {
		copytest.HasContent(t, image, []byte("data\x00\x00\x00\x00"))
	}
}
