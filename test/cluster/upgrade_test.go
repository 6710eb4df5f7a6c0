//go:build cluster

package cluster

import (
	"os"
	"testing"

	"github.com/nestfs/nestfs/test/internal/kube"
	"github.com/nestfs/nestfs/test/must"
)

func TestAnUpgradeFromTheFirstReleaseGivesNoError(t *testing.T) {
	needTwoNodes(t)
	first := kube.Path(t, "dist/tools/first-release")
	if _, err := os.Stat(first); err != nil {
		must.Skip(t, "test/run builds the first release only from a full clone; run git fetch --unshallow")
	}
	rigDo(t, "load", first+"/dist/nestfs.tar")
	// A cluster has one agent, so the release that the other tests share must go.
	kube.In(t, "nestfs").Helm("uninstall", "nestfs", "--ignore-not-found", "--wait", "--timeout=6m")
	system := kube.New(t)
	disk(system, "data-nestfs-0", "/srv/"+system.Name)
	system.Helm("install", "nestfs", first+"/deploy/chart", "--set=image.tag=first")
	t.Cleanup(func() { _, _ = system.TryHelm("uninstall", "nestfs", "--no-hooks", "--wait", "--timeout=6m") })
	awaitReady(system)
	must.Contains(t, nestfs(system, "version"), "first")

	n := kube.New(t)
	n.Bind(kube.Claim{Name: "data"})
	block := n.Bind(kube.Claim{Name: "block", Block: true, Size: "32Mi"})
	run(n, pod{name: "a"}, pod{name: "b", node: 2}, pod{name: "device", claim: "block", node: 2, block: true})
	writers := map[string]process{
		"b": start(n, "b", "probe write /data/log"), "device": start(n, "device", "probe write /dev/disk0"),
	}
	holder := hold(n, "b", "flock", "lock")
	for _, writer := range writers {
		writer.goesOn()
	}

	system.Helm("upgrade", "nestfs", kube.Path(t, "deploy/chart"), "--reset-then-reuse-values", "--set=image.tag=dev")
	system.Kubectl("rollout", "status", "statefulset/nestfs", "daemonset/nestfs-node", "--timeout=10m")
	must.Contains(t, nestfs(system, "version"), "dev")
	for pod, writer := range writers {
		writer.goesOn()
		writer.finish(n, pod)
	}
	expectBusy(n, "a", "flock", "lock")
	sh(n, "b", "kill "+holder)
	sh(n, "a", "flock -w 30 /data/lock true")

	t.Log("the new agent frees what the old one attached, and the new class works")
	n.Bind(kube.Claim{Name: "new", Class: "nestfs-csi"})
	run(n, pod{name: "new", claim: "new", node: 2})
	n.Kubectl("delete", "pods,pvc", "--all")
	n.AwaitGone("pv/" + block)
	awaitNoTrace(t, block)
}
