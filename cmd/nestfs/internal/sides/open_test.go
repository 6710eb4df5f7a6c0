//go:build linux

package sides

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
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
	return serveClaimWith(t, claimOptions{image: image})
}

type claimOptions struct {
	image  string
	noNFS4 bool
	// streams, if not nil, gets each stream that is opened, so that a test can cut it.
	streams chan<- *net.UnixConn
}

func serveClaimWith(t *testing.T, o claimOptions) (claims Claims, live, instant string) {
	dir, log := t.TempDir(), slog.New(slog.DiscardHandler)
	server, err := nfsserver.Open(nfsserver.Config{Dir: dir, NoNFS4: o.noNFS4, Logger: log})
	must.OK(t, err)
	t.Cleanup(func() { must.OK(t, server.Shutdown(context.Background())) })
	loan := func(name string) inventory.Loan {
		must.OK(t, os.Mkdir(dir+"/"+name, 0o755))
		v, err := server.OpenVolume(nfsserver.VolumeConfig{Dir: name})
		must.OK(t, err)
		l := inventory.Loan{Volume: v, Image: o.image, Return: func() {}}
		if o.image != "" {
			l.ImageSize = 8
			copytest.WriteAt(t, dir+"/"+name+"/"+o.image, l.ImageSize, nil)
		}
		return l
	}
	socket, err := admin.Listen(server.StateDir())
	must.OK(t, err)
	handler := admin.Handler(server, lender{live: loan("live"), instant: loan("instant")}, log)
	web := &httptest.Server{Listener: socket, Config: &http.Server{Handler: handler}}
	web.Config.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateHijacked && o.streams != nil {
			o.streams <- conn.(*net.UnixConn)
		}
	}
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

// A cuttingWriter cuts a claim's streams when it is first written to.
type cuttingWriter struct {
	bytes.Buffer
	streams chan *net.UnixConn
	once    sync.Once
}

func (w *cuttingWriter) Write(p []byte) (int, error) {
	w.once.Do(func() {
		for range len(w.streams) {
			_ = (<-w.streams).CloseRead() // it may have ended already
		}
	})
	return w.Buffer.Write(p)
}

func TestACutStreamFailsABackupAndNoOtherCopy(t *testing.T) {
	for _, noNFS4 := range []bool{false, true} {
		streams, data := make(chan *net.UnixConn, 16), copytest.Mebibytes(12, "d")
		claims, live, instant := serveClaimWith(t, claimOptions{noNFS4: noNFS4, streams: streams})
		must.OK(t, os.WriteFile(live+"/f", data, 0o644), os.WriteFile(instant+"/f", data, 0o644))
		cp := copier(func(c *Copy) { c.Claims = claims })
		backup := copier(func(c *Copy) { c.Claims, c.Instant = claims, true })
		must.Equal(t, "a backup has the file", bytes.Contains(backup.Pipe(t, nil, "data:", "-"), data), true)
		must.Equal(t, "its streams, each with a copy of its own", len(streams), 1)

		out := &cuttingWriter{streams: streams}
		must.OK(t, cp(t.Context(), "data:", "-", nil, out, func(string) {}))
		must.Equal(t, "the copy has the file", bytes.Contains(out.Bytes(), data), true)
		must.Equal(t, "its further streams", len(streams), 1)
		err := backup(t.Context(), "data:", "-", nil, &cuttingWriter{streams: streams}, func(string) {})
		must.Contains(t, fmt.Sprint(err), "run the backup again")
	}
}

func TestABlockClaimIsCopiedWhole(t *testing.T) {
	t.Run("in version 4", func(t *testing.T) { copyBlockClaim(t, false) })
	t.Run("in version 3", func(t *testing.T) { copyBlockClaim(t, true) })
}

func copyBlockClaim(t *testing.T, noNFS4 bool) {
	claims, live, _ := serveClaimWith(t, claimOptions{image: "image", noNFS4: noNFS4})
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
