package migration

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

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
