package migration

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	"sigs.k8s.io/yaml"

	"github.com/nestfs/nestfs/provisioner/internal/names"
	"github.com/nestfs/nestfs/test/must"
)

func TestAMigrationListsAllThatMountsTheServer(t *testing.T) {
	const server = `
- metadata: {namespace: infra, name: nfs-0, labels: {app: nfs}}
  spec: {containers: [{image: r.test/nfs-provisioner, args: [-provisioner=a/b]}]}`
	c := oldCluster{
		services: parse[[]corev1.Service](t, `
- {metadata: {namespace: infra, name: nfs}, spec: {clusterIP: 10.0.0.1, selector: {app: nfs}}}`),
		volumes: parse[[]corev1.PersistentVolume](t, `
- metadata: {name: by-hand}
  spec: {nfs: {server: 10.0.0.1, path: /export/pvc-a/sub}, claimRef: {namespace: app, name: data},
    mountOptions: [vers=4.0]}
  status: {phase: Bound}
- metadata: {name: by-csi}
  spec: {csi: {driver: nfs.csi.k8s.io, volumeAttributes: {server: nfs.infra.svc.cluster.local, share: /}}}
- metadata: {name: elsewhere}
  spec: {nfs: {server: 10.0.0.2, path: /export/pvc-a}}`),
		pods: parse[[]corev1.Pod](t, server+`
- metadata: {namespace: app, name: claimant}
  spec: {nodeName: node, volumes: [{persistentVolumeClaim: {claimName: data}}]}
- metadata: {namespace: app, name: inline}
  spec: {nodeName: node, volumes: [{nfs: {server: nfs.infra, path: /export/shares/media}}]}
- metadata: {namespace: app, name: ended}
  spec: {nodeName: node, volumes: [{nfs: {server: 10.0.0.1, path: /export/pvc-a}}]}
  status: {phase: Succeeded}`),
	}
	for _, provisioner := range []string{"", "a/b"} {
		m := c.plan(provisioner)
		const want = "[by-hand by-csi] [app/claimant app/inline] [by-csi: / app/inline: /export/shares/media] 1"
		if got := fmt.Sprint(m.OtherVolumes, m.Pods, m.UnsurePaths, len(m.Rewrites)); got != want {
			t.Errorf("with the provisioner %q:\ngot  %s\nwant %s", provisioner, got, want)
		}
	}
}

func parse[T any](t *testing.T, text string) (object T) {
	t.Helper()
	must.OK(t, yaml.UnmarshalStrict([]byte(text), &object))
	return object
}

func TestAServerLosesItsDataUnlessExportOutlastsItsPod(t *testing.T) {
	for volume, want := range map[string]bool{
		"{name: data, persistentVolumeClaim: {claimName: c}}":  false,
		"{name: data, hostPath: {path: /srv}}":                 false,
		"{name: data, emptyDir: {}}":                           true,
		"{name: data, ephemeral: {}}":                          true,
		"{name: other, persistentVolumeClaim: {claimName: c}}": true,
	} {
		c := oldCluster{pods: parse[[]corev1.Pod](t, `
- spec:
    volumes: [`+volume+`]
    containers:
    - volumeMounts: [{name: other, mountPath: /export}]
    - {args: [-provisioner=a/b], volumeMounts: [{name: data, mountPath: /export/}, {name: other, mountPath: /x}]}`)}
		if got := len(c.plan("a/b").Ephemeral) == 1; got != want {
			t.Errorf("with %s: got %t, want %t", volume, got, want)
		}
	}
}

func TestApplyingAPlanRewritesOptionsWhereThePVKeepsThem(t *testing.T) {
	volumes := parse[corev1.PersistentVolumeList](t, `
items:
- metadata: {name: field, annotations: {Provisioner_Id: x}}
  spec: {nfs: {server: 10.0.0.1}, mountOptions: [vers=4.0, hard]}
- metadata: {name: marked, annotations: {Provisioner_Id: x, volume.beta.kubernetes.io/mount-options: "vers=4.0,hard"}}
  spec: {nfs: {server: 10.0.0.1}}
- metadata: {name: served, annotations: {Provisioner_Id: x}}
  spec: {nfs: {server: 10.0.0.1}, mountOptions: [vers=4.1]}`)
	client := fake.NewClientset(&volumes)
	p, err := Inspect(t.Context(), client, "")
	must.OK(t, err)
	must.OK(t, p.Apply(t.Context(), client))
	for name, want := range map[string]string{
		"field": `["vers=3" "hard"] ""`, "marked": `[] "vers=3,hard"`, "served": `["vers=4.1"] ""`,
	} {
		pv, err := client.CoreV1().PersistentVolumes().Get(t.Context(), name, metav1.GetOptions{})
		must.OK(t, err)
		if got := fmt.Sprintf("%q %q", pv.Spec.MountOptions, pv.Annotations[names.MountOptions]); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}
