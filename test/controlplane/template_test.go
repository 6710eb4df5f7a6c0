//go:build controlplane

package controlplane

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/nestfs/nestfs/test/internal/kube"
	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/must"
)

func TestEachClaimOfATemplateClassStartsAsACopy(t *testing.T) {
	r, first := running(t, "replicaCount=2")
	second := r.serve(&rig.Server{})
	class := r.class("seeded", "parameters: {template: "+r.Name+"/seed, gid: '7'}")
	other := kube.New(t)
	other.Apply(kube.Claim{Name: "a", Class: class}.Manifest())
	other.AwaitEvent("a", "the template "+r.Name+"/seed does not exist")

	seed := r.Bind(kube.Claim{Name: "seed", Class: r.Name})
	holder := first
	if len(volumeDirs(t, second)) > 0 {
		holder = second
	}
	c, root := mount(t, holder, seed)
	rig.Put(t, c, root, "f", "seeded")
	other.AwaitEvent("a", "annotate pvc seed nestfs.io/template=true")
	other.Apply(kube.Claim{Name: "small", Class: class, Size: "1Mi"}.Manifest() +
		kube.Claim{Name: "b", Class: class}.Manifest())
	must.Equal(t, "volumes before it consents", len(volumeDirs(t, first))+len(volumeDirs(t, second)), 1)

	r.Kubectl("annotate", "pvc/seed", "nestfs.io/template=true")
	for _, name := range []string{"a", "b"} {
		dir := filepath.Join(holder.Dir, other.AwaitBound(name))
		must.Equal(t, "the copy", rig.Run(t, "sh", "-c", "cd "+dir+"; cat f; stat -c ' %g %a' ."), "seeded 7 2777")
	}
	other.AwaitEvent("small", "ask for 100Mi or more")
	must.Equal(t, "volumes", len(volumeDirs(t, first))+len(volumeDirs(t, second)), 3)
}

func TestASourceOfAnUnknownKindIsLeftToItsPopulator(t *testing.T) {
	r, s := running(t)
	r.Apply(kube.Claim{Name: "data", Class: r.Name,
		Spec: "dataSourceRef: {apiGroup: example.com, kind: Archive, name: a}"}.Manifest())
	r.AwaitEvent("data", "LeftToPopulator")
	lacks(t, r.Kubectl("get", "events"), "ProvisioningFailed")
	must.Equal(t, "volumes", len(volumeDirs(t, s)), 0)
}

func TestDoctorTellsOfAnFSGroupThatIsIgnored(t *testing.T) {
	r, s := running(t)
	pv := r.Bind(kube.Claim{Name: "data", Class: r.class("group", "parameters: {gid: '7'}")})
	rig.Run(t, "install", "-m", "664", "/dev/null", filepath.Join(s.Dir, pv, "seeded"))
	node := addNode(r.Namespace, "n")
	for name, group := range map[string]int{"outside": 8, "inside": 7} {
		r.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {nodeName: %s,
			terminationGracePeriodSeconds: 0, securityContext: {runAsUser: 5, fsGroup: %d},
			containers: [{name: c, image: none, volumeMounts: [{name: v, mountPath: /data}]}],
			volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]}}`, name, node, group))
	}
	r.AwaitEvent("outside", `"/data/seeded": that belongs to 0:7, with mode 0664`)
	report, _ := nestfs(t, "doctor") // the node is not ready, which fails it
	must.Contains(t, report, "pod "+r.Name+"/outside: Kubernetes ignores fsGroup", "nestfs-csi")
	lacks(t, report, "/inside: Kubernetes ignores")
}
