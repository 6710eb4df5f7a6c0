//go:build controlplane

package controlplane

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/nestfs/nestfs/test/internal/kube"
	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/must"
)

func (r *release) createClaim(client kubernetes.Interface, i int) error {
	_, err := client.CoreV1().PersistentVolumeClaims(r.Name).Create(r.T.Context(), &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("c", i)},
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: &r.Name, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany},
			Resources: corev1.VolumeResourceRequirements{
				Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Mi")},
			},
		},
	}, metav1.CreateOptions{})
	return err
}

// settled checks that claims, PVs and directories are one to one.
func (r *release) settled(client kubernetes.Interface) error {
	var wanted, onDisk, made []string
	claims := must.Get(client.CoreV1().PersistentVolumeClaims(r.Name).List(r.T.Context(), metav1.ListOptions{}))(r.T)
	for _, claim := range claims.Items {
		wanted = append(wanted, claim.Spec.VolumeName)
	}
	serverOf := map[string]string{}
	for i, s := range r.servers {
		for _, name := range volumeDirs(r.T, s) {
			onDisk, serverOf[name] = append(onDisk, name), fmt.Sprint(r.Name, "/", r.fullName(), "-", i)
		}
	}
	volumes := must.Get(client.CoreV1().PersistentVolumes().List(r.T.Context(), metav1.ListOptions{}))(r.T)
	for _, pv := range volumes.Items {
		if pv.Spec.StorageClassName != r.Name {
			continue
		}
		made = append(made, pv.Name)
		if serverOf[pv.Name] != pv.Annotations["nestfs.io/server"] {
			return fmt.Errorf("%s names %s, and is on %q", pv.Name, pv.Annotations["nestfs.io/server"],
				serverOf[pv.Name])
		}
	}
	slices.Sort(wanted)
	slices.Sort(onDisk)
	if !slices.Equal(wanted, onDisk) || !slices.Equal(wanted, made) {
		return fmt.Errorf("there are %d claims, %d PVs and %d directories", len(wanted), len(made), len(onDisk))
	}
	return nil
}

func TestThreeServersThatAreKilledAtRandomLeaveNoOrphan(t *testing.T) {
	r, client, random := install(t, "replicaCount=3"), admin(t), rand.New(rand.NewPCG(1, 2))
	for i := range 3 {
		r.serve(&rig.Server{})
		r.AwaitOutput(fmt.Sprint(r.fullName(), "-", i), "get", "leases")
	}
	total := 300
	if testing.Short() {
		total = 60
	}
	claims := client.CoreV1().PersistentVolumeClaims(r.Name)
	for i := range total {
		must.OK(t, r.createClaim(client, i))
		if time.Sleep(20 * time.Millisecond); i%3 == 2 { // some go before they are served, and some after
			_ = claims.Delete(t.Context(), fmt.Sprint("c", i-random.IntN(1+i*random.IntN(2))), metav1.DeleteOptions{})
		}
		if random.IntN(8) == 0 {
			s := r.servers[random.IntN(3)]
			s.Kill()
			must.OK(t, s.Start())
		}
	}
	kube.Eventually(t, func() error { return r.settled(client) })
	for i, s := range r.servers {
		if n := len(volumeDirs(t, s)); n < total/10 {
			t.Errorf("server %d has only %d volumes, though all have the same room", i, n)
		}
	}

	t.Log("scaling down is refused by name")
	rig.Refused(t, "the server "+r.fullName()+"-2 holds")(r.TryHelm("upgrade", r.Name, kube.Path(t, "deploy/chart"),
		"--reuse-values", "--set=replicaCount=2"))
	rig.Refused(t, "the server "+r.fullName()+"-2 holds")(r.Try("scale", "statefulset/"+r.fullName(), "--replicas=2"))

	t.Log("a server that is down holds up no new claim")
	r.servers[0].Kill()
	for i := range 6 {
		must.OK(t, r.createClaim(client, total+i))
	}
	kube.Eventually(t, func() error { return r.settled(client) })
	must.OK(t, r.servers[0].Start())
	must.OK(t, claims.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	kube.Eventually(t, func() error {
		if left := must.Get(claims.List(t.Context(), metav1.ListOptions{}))(t).Items; len(left) > 0 {
			return fmt.Errorf("%d claims are left", len(left))
		}
		return r.settled(client)
	})
}

func TestFilesAreServedWhileTheAPIServerIsDown(t *testing.T) {
	r, s := running(t)
	pv := r.Bind(kube.Claim{Name: "old", Class: r.Name})
	must.OK(t, s.Stop())

	// The server's way to the API server is a port where nothing listens yet.
	l := must.Get(net.Listen("tcp", "127.0.0.1:0"))(t)
	must.OK(t, l.Close())
	var real string
	s.Args = append(s.Args, "--kubeconfig", kubeconfig(r.Namespace, r.fullName(), func(c *api.Cluster) {
		real = strings.TrimPrefix(c.Server, "https://")
		c.Server, c.TLSServerName = "https://"+l.Addr().String(), "kubernetes.default.svc"
	}))
	must.OK(t, s.Start())
	c, root := mount(t, s, pv)
	rig.Put(t, c, root, "f", "data")
	awaitLog(t, s, "waiting for the API server")

	r.Resize("old", "1Gi")
	l = must.Get(net.Listen("tcp", l.Addr().String()))(t)
	defer l.Close()
	go func() {
		for in, err := l.Accept(); err == nil; in, err = l.Accept() {
			if out, err := net.Dial("tcp", real); err == nil {
				go func() { _, _ = io.Copy(in, out); in.Close() }()
				go func() { _, _ = io.Copy(out, in); out.Close() }()
			}
		}
	}()
	r.Await("pvc/old", ".status.capacity.storage", "1Gi")
	must.Equal(t, "df", must.Get(c.FSStat(root))(t).TotalSize, 1<<30)
}

func TestAForbiddenVerbCostsOnlyItsFeature(t *testing.T) {
	r := install(t)
	role := "clusterrole/" + r.fullName() + "." + r.Name
	r.Kubectl("patch", role, "--type=json", "-p", `[{"op":"replace","path":"/rules/2/verbs","value":["get"]}]`)
	s := r.serve(&rig.Server{})
	pv := r.Bind(kube.Claim{Name: "data", Class: r.Name})
	r.Resize("data", "1Gi")
	r.AwaitEvent("data", "the claim cannot show it")
	rig.Refused(t, "may not patch persistentvolumeclaims/status")(nestfs(t, "doctor"))

	t.Log("an expansion that stopped halfway is resumed")
	must.Equal(t, "the PV", r.Get("pv/"+pv, ".spec.capacity.storage"), "1Gi")
	s.Kill()
	r.Kubectl("patch", role, "--type=json", "-p", `[{"op":"replace","path":"/rules/2/verbs","value":["patch"]}]`)
	must.OK(t, s.Start())
	r.Await("pvc/data", ".status.capacity.storage", "1Gi")
}

func TestDoctorNamesAServerThatCannotRun(t *testing.T) {
	r := install(t, "persistence.enabled=true")
	r.Apply(kube.Claim{Name: "typo", Class: "nestfs-typo"}.Manifest())
	// A node is needed for the scheduler to say why it cannot use one.
	r.Apply("{apiVersion: v1, kind: Node, metadata: {name: " + r.Name + "}, spec: {unschedulable: true}}")
	defer r.Kubectl("delete", "node/"+r.Name)
	r.AwaitEvent(r.fullName()+"-0", "unbound immediate")
	report, err := nestfs(t, "doctor", "-o", "json")
	rig.Refused(t, "the server's own claim needs a disk", "there is no class nestfs-typo")(report, err)
	rig.Refused(t, "FAIL  connect", "connection refused")(nestfs(t, "doctor", "--server", "127.0.0.1:1"))
	s := rig.Serve(t, &rig.Server{})
	rig.Refused(t, "FAIL  mount /none", "check the path")(nestfs(t, "doctor", "--server", s.Addr()+":/none"))
}
