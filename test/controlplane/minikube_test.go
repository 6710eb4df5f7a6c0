//go:build controlplane

package controlplane

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nestfs/nestfs/test/internal/kube"
	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/must"
)

const isDefault = "storageclass.kubernetes.io/is-default-class"

// addMinikubeClass makes the default class that minikube has.
func addMinikubeClass(n kube.Namespace) {
	n.Apply(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: k8s.io/minikube-hostpath,
		metadata: {name: standard, annotations: {` + isDefault + `: "true"}}}`)
	n.T.Cleanup(func() { _, _ = n.Try("delete", "storageclass/standard") })
}

func TestOurClassStaysTheDefaultAcrossMinikubeStart(t *testing.T) {
	n := kube.New(t)
	addMinikubeClass(n)
	time.Sleep(time.Second) // the newest default class wins, and ages are in whole seconds
	r := install(t, "persistence.enabled=true,storageClass.defaultClass=true")
	defaultClass := func() string {
		cmd := n.Command("create", "--dry-run=server", "-f", "-", "-o", "jsonpath={.spec.storageClassName}")
		cmd.Stdin = strings.NewReader(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: c},
			spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`)
		return rig.Output(t, cmd)
	}

	// This is what minikube start does to every class but its own.
	n.Kubectl("annotate", "--overwrite", "--field-manager=minikube", "storageclass/"+r.Name, isDefault+"=false")
	must.Equal(t, "the default class after a start", defaultClass(), r.Name)
	r.upgrade()
	must.Equal(t, "the default class after an upgrade", defaultClass(), r.Name)
	r.Await("pvc/data-"+r.fullName()+"-0", ".spec.storageClassName", "standard")
	r.upgrade("--set=storageClass.defaultClass=false")
	must.Equal(t, "the default class when ours is not to be", defaultClass(), "standard")
}

func TestAServerStaysOnTheNodeOfItsMinikubeDisk(t *testing.T) {
	skipIfShort(t)
	n := kube.New(t)
	addMinikubeClass(n)
	first, second := addNode(n, ""), addNode(n, "-m02")
	const pinnedTo = `.spec.template.spec.nodeSelector.kubernetes\.io/hostname`
	fresh := install(t, "persistence.enabled=true")
	must.Equal(t, "a new server's node", fresh.Get("statefulset/"+fresh.fullName(), pinnedTo), first)
	other := install(t, "persistence.enabled=true,persistence.storageClass=-")
	must.Equal(t, "its node with another disk", other.Get("statefulset/"+other.fullName(), pinnedTo), "")

	t.Log("doctor warns of a server that chart 0.1.0 left free to move, and an upgrade keeps it where it is")
	r := &release{Namespace: n}
	r.Helm("install", r.Name, "testdata/nestfs-0.1.0.tgz", "--set=node.enabled=false,storageClass.name="+r.Name)
	defer r.Helm("uninstall", r.Name, "--no-hooks")
	pod := r.fullName() + "-0"
	r.Apply(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s}, spec: {
		storageClassName: standard, claimRef: {namespace: %[1]s, name: data-%s},
		capacity: {storage: 10Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /none}}}`, r.Name, pod))
	defer r.Kubectl("delete", "pv/"+r.Name, "--wait=false")
	r.Await("pod/"+pod, ".status.phase", "Pending")
	binding := r.Command("create", "-f", "-")
	binding.Stdin = strings.NewReader(fmt.Sprintf(
		"{apiVersion: v1, kind: Binding, metadata: {name: %s}, target: {kind: Node, name: %s}}", pod, second))
	rig.Output(t, binding)
	awaitFinding(t, "server "+r.Name+"/"+pod, "set the chart's nodeSelector to kubernetes.io/hostname: "+second)
	r.upgrade()
	must.Equal(t, "an old server's node", r.Get("statefulset/"+r.fullName(), pinnedTo), second)
}
