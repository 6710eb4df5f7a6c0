//go:build controlplane

package controlplane

import (
	"bufio"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/streaming/pkg/httpstream/wsstream"

	"github.com/nestfs/nestfs/test/copytest"
	"github.com/nestfs/nestfs/test/internal/kube"
	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/must"
)

// A terminal runs the commands that copy files, in a directory and a namespace of the test's.
type terminal struct {
	t   *testing.T
	dir string
	env []string
}

// newTerminal stands in for the kubelet that this cluster lacks. It answers an exec in
// the server's pod with a process on this machine, and passes all else on to the API server.
func newTerminal(t *testing.T, r *release, s *rig.Server) terminal {
	config := must.Get(clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG")))(t)
	toAPI := httputil.NewSingleHostReverseProxy(must.Get(url.Parse(config.Host))(t))
	toAPI.Transport = must.Get(rest.TransportFor(config))(t)
	mux, binary := http.NewServeMux(), rig.Binary(t)
	mux.Handle("/", toAPI)
	mux.HandleFunc("/api/v1/namespaces/"+r.Name+"/pods/{pod}/exec", func(w http.ResponseWriter, req *http.Request) {
		in, out := wsstream.ReadChannel, wsstream.WriteChannel
		conn := wsstream.NewConn(map[string]wsstream.ChannelProtocolConfig{
			"v5.channel.k8s.io": {Binary: true, Channels: []wsstream.ChannelType{in, out, out, out}},
		})
		if _, streams, err := conn.Open(w, req); err == nil {
			defer conn.Close()
			tunnel := exec.Command(binary, "tunnel", "--dir", s.Dir)
			tunnel.Stdin, tunnel.Stdout, tunnel.Stderr = streams[0], streams[1], streams[2]
			_ = tunnel.Run() // the copy reports a failure
		}
	})
	front := httptest.NewServer(mux)
	t.Cleanup(front.Close)
	r.Await("pod/"+r.fullName()+"-0", ".status.phase", "Pending")

	dir := t.TempDir()
	must.OK(t, os.WriteFile(dir+"/kubeconfig", fmt.Appendf(nil, `{apiVersion: v1, kind: Config, current-context: c,
		clusters: [{name: c, cluster: {server: %q}}], contexts: [{name: c, context: {cluster: c, namespace: %s}}]}`,
		front.URL, r.Name), 0o600))
	return terminal{t, dir, append(os.Environ(), "KUBECONFIG="+dir+"/kubeconfig", "BINARY="+binary)}
}

func (l terminal) command(script string) *exec.Cmd {
	cmd := exec.Command("bash", "-euo", "pipefail", "-c", `nestfs() { "$BINARY" "$@"; }; `+script)
	cmd.Dir, cmd.Env = l.dir, l.env
	return cmd
}

// do returns all that a script says.
func (l terminal) do(script string) string {
	l.t.Helper()
	said, err := kube.Combined(l.command(script))
	if err != nil {
		l.t.Fatalf("%s: %v\n%s", script, err, said)
	}
	l.t.Log(said)
	return said
}

func (l terminal) refused(script string, parts ...string) string {
	l.t.Helper()
	said, err := kube.Combined(l.command(script))
	rig.Refused(l.t, parts...)(said, err)
	l.t.Log(said)
	return said
}

func (r *release) describeClaim(name string) string {
	return r.Get("pvc/"+name, ".spec.resources.requests.storage} {.spec.volumeMode} {.spec.accessModes[*]} "+
		"{.spec.storageClassName} {.status.phase")
}

func TestARestoreMakesItsClaim(t *testing.T) {
	r, s := running(t, "node.enabled=true")
	l, other := newTerminal(t, r, s), r.class("other", "")
	dirOf := func(claim string) string { return s.Dir + "/" + r.AwaitBound(claim) }
	r.Apply(kube.Claim{Name: "data", Class: other, Size: "300M", Access: "ReadWriteOnce, ReadOnlyMany"}.Manifest())
	l.do(`printf '\0\5\26\7\0\2\0\0' >._a.xml; head -c 3000000 /dev/urandom >a.xml; echo b >b.xml
		nestfs cp -r *.xml ._a.xml data:etc/app --mkpath; nestfs backup data data.tgz`)

	t.Log("from a file and from a pipe")
	must.Contains(t, l.do("nestfs restore file data.tgz"), "made the claim "+r.Name+"/file: 300M")
	l.do("nestfs backup data - | nestfs restore piped -")
	for _, claim := range []string{"file", "piped"} {
		must.Equal(t, claim, r.describeClaim(claim), "300M Filesystem ReadWriteOnce ReadOnlyMany "+other+" Bound")
		copytest.SameTree(t, dirOf(claim), dirOf("data"))
		copytest.HasNames(t, dirOf(claim)+"/etc/app", "._a.xml", "a.xml", "b.xml")
	}
	l.refused("nestfs restore file data.tgz", "not empty")
	l.refused("nestfs restore typo data.tgz --overwrite", "there is no claim", "leave out --overwrite")

	t.Log("a Block claim")
	r.Apply(kube.Claim{Name: "disk", Class: r.Name, Block: true, Size: "8Mi"}.Manifest())
	l.do(`nestfs cp a.xml disk:; nestfs backup disk - | nestfs restore disk2 -
		nestfs cp disk: - | nestfs restore disk3 - --volume-mode Block --class ` + r.Name + `
		nestfs cp disk: disk2: disk3: .; cmp disk.img disk2.img; cmp disk.img disk3.img; cmp -n 3000000 a.xml disk.img`)
	for _, claim := range []string{"disk2", "disk3"} {
		must.Equal(t, claim, r.describeClaim(claim), "8Mi Block ReadWriteOnce "+r.Name+" Bound")
	}

	t.Log("where the cluster lacks the class, and from a backup that names none")
	r.Kubectl("delete", "storageclass/"+other)
	must.Contains(t, l.do("nestfs restore moved data.tgz"), "warning: the backup is of the class")
	must.Equal(t, "its class", r.Get("pvc/moved", ".spec.storageClassName"), r.Name)
	old := kube.Path(t, "cmd/nestfs/testdata/backup-5f52bec.tar.gz")
	l.do("nestfs restore old " + old)
	must.Equal(t, "old", r.describeClaim("old"), "1Gi Filesystem ReadWriteMany "+r.Name+" Bound")
	copytest.HasNames(t, dirOf("old"), "d", "fifo", "hole", "sparse")

	t.Log("what makes no claim")
	l.refused("nestfs restore none - <"+old, "pass --claim-size")
	l.refused("nestfs restore none a.xml", "must be a tar file")
	l.refused("nestfs restore none data.tgz --class typo", "there is no class typo")
	lacks(t, r.Kubectl("get", "pvc", "-o", "name"), "none", "typo")

	t.Log("one that fails says how to go on")
	l.refused("head -c 1000000 data.tgz | nestfs restore cut -", "cut short", "/cut was made", "with --overwrite")
	l.do("nestfs restore cut data.tgz --overwrite")
	copytest.SameTree(t, dirOf("cut")+"/etc/app", dirOf("data")+"/etc/app")
}

func TestACopyWaitsForItsClaimWhereThatCanHelp(t *testing.T) {
	r, s := running(t)
	l := newTerminal(t, r, s)
	s.Kill()
	r.Apply(kube.Claim{Name: "data", Class: r.Name}.Manifest())
	copying := l.command("echo data >f; nestfs cp f data:")
	said := must.Get(copying.StderrPipe())(t)
	must.OK(t, copying.Start())
	line := must.Get(bufio.NewReader(said).ReadString('\n'))(t)
	must.Contains(t, line, "waiting", "the claim "+r.Name+"/data to be bound")
	must.OK(t, s.Start(), copying.Wait())
	copytest.HasContent(t, s.Dir+"/"+r.AwaitBound("data")+"/f", []byte("data\n"))

	r.Apply("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: " + r.Name + "-x}, provisioner: a/b}")
	defer r.Kubectl("delete", "storageclass/"+r.Name+"-x")
	for class, want := range map[string]string{
		r.class("late", "volumeBindingMode: WaitForFirstConsumer"): "start a pod",
		r.Name + "-x": "belongs to a/b", "typo": "there is no class typo",
	} {
		r.Apply(kube.Claim{Name: class, Class: class}.Manifest())
		lacks(t, l.refused("nestfs ls "+class, "is not bound", want), "waiting")
	}

	if !testing.Short() { // it takes the whole wait
		r.Apply(kube.Claim{Name: "wrong", Class: r.class("wrong", "parameters: {mode: rwx}")}.Manifest())
		l.refused("nestfs cp f wrong:", "still not bound; its last warning is", "use an octal mode")
	}
}
