package kube

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/nestfs/nestfs/test/must"
)

// InstallSnapshotCRDs installs them for good.
func InstallSnapshotCRDs(t testing.TB) {
	t.Helper()
	n, crds := In(t, "default"), Path(t, "dist/tools/snapshot-crds")
	n.Kubectl("apply", "-f", crds)
	n.Kubectl("wait", "--for=condition=Established", "-f", crds)
}

// ServeSnapshots installs the CRDs, and runs Kubernetes's snapshot controller until the test ends.
func ServeSnapshots(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("with -short, test/run does not build the snapshot controller")
	}
	InstallSnapshotCRDs(t)
	controller := exec.Command(Path(t, "dist/tools/snapshot-controller"), "--kubeconfig", os.Getenv("KUBECONFIG"),
		"--kube-api-qps=200", "--kube-api-burst=200", "--retry-interval-max=2s")
	must.OK(t, controller.Start())
	t.Cleanup(func() {
		_ = controller.Process.Kill()
		_ = controller.Wait() // it reports the signal
	})
}

// Snapshot asks for a snapshot of a claim, in the default class if class is "".
func (n Namespace) Snapshot(name, claim, class string) {
	n.T.Helper()
	if class != "" {
		class = ", volumeSnapshotClassName: " + class
	}
	n.Apply(fmt.Sprintf(`{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot, metadata: {name: %s},
		spec: {source: {persistentVolumeClaimName: %s}%s}}`, name, claim, class))
}

// AwaitSnapshot waits until a snapshot is ready, and returns its content as kind/name.
func (n Namespace) AwaitSnapshot(name string) string {
	n.T.Helper()
	n.Await("volumesnapshot/"+name, ".status.readyToUse", "true")
	return "volumesnapshotcontent/" + n.Get("volumesnapshot/"+name, ".status.boundVolumeSnapshotContentName")
}

// FromSnapshot is the Spec of a claim that is restored from a snapshot.
func FromSnapshot(name string) string {
	return "dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: " + name + "}"
}
