//go:build cluster

package cluster

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nestfs/nestfs/test/internal/kube"
	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/must"
)

// second installs another release, in a namespace and with a class of its own.
func second(own kube.Namespace, settings ...string) {
	own.T.Helper()
	settings = append(settings, "node.external=true", "storageClass.name="+own.Name,
		`nodeSelector.kubernetes\.io/hostname=node1`)
	own.Helm("upgrade", "--install", own.Name, kube.Path(own.T, "deploy/chart"), "--set", strings.Join(settings, ","))
	own.T.Cleanup(func() {
		_, _ = own.TryHelm("uninstall", own.Name, "--no-hooks")
		// The Lease may still name a pod that has just gone, and the guard would then keep the namespace.
		own.Kubectl("delete", "leases", "--all")
	})
}

func TestUninstallAndReinstall(t *testing.T) {
	needTwoNodes(t)
	own := kube.New(t)
	name := own.Name + "-nestfs"
	disk(own, "data-"+name+"-0", "/srv/"+own.Name)
	_, n := installed(t)
	second(own, "storageClass.defaultClass=true")
	n.Bind(kube.Claim{Name: "data", Class: own.Name})
	run(n, pod{name: "p", node: 2})
	writer := start(n, "p", "echo kept >/data/file; probe write /data/log")
	writer.goesOn()

	t.Log("neither an uninstall nor deleting the namespace goes ahead under a writer")
	rig.Refused(t, "would hang", n.Name+"/p")(own.TryHelm("uninstall", own.Name))
	rig.Refused(t, "would hang", n.Name+"/p")(own.Try("delete", "namespace", own.Name))
	writer.finish(n, "p")
	n.Kubectl("delete", "pod/p")

	t.Log("the address and the data outlive an uninstall")
	own.Helm("uninstall", own.Name, "--wait")
	second(own)
	run(n, pod{name: "p", node: 2})
	must.Equal(t, "data", sh(n, "p", "cat /data/file"), "kept")

	t.Log("when the server goes all the same, one command frees the hung mounts")
	// Only pages that cannot be flushed are sure to outlast SIGKILL.
	start(n, "p", "exec 3>/data/more; while echo dirty >&3; do echo wrote; sleep 0.2; done").goesOn()
	address := own.Get("service/"+name, ".spec.clusterIP")
	own.Helm("uninstall", own.Name, "--no-hooks", "--wait")
	own.AwaitGone("pod/" + name + "-0")
	own.Kubectl("delete", "service/"+name)
	n.Kubectl("delete", "pod/p", "--wait=false")
	awaitDoctor(t, n.Name+"/p: it is stuck terminating", "nestfs node unmount")
	system := kube.In(t, "nestfs")
	must.Contains(t, system.Kubectl("exec", agentOn(system, 2), "--", "nestfs", "node", "unmount", "--server", address),
		"Freed")
	n.AwaitGone("pod/p")

	t.Log("a changed address is reported with a repair that works")
	second(own)
	repair := "service.clusterIPs." + name + "=" + address
	n.AwaitEvent("data", repair)
	awaitDoctor(t, repair)
	own.Kubectl("delete", "service/"+name)
	own.Helm("upgrade", own.Name, kube.Path(t, "deploy/chart"), "--reuse-values", "--set", repair)
	run(n, pod{name: "p", node: 2})
	must.Equal(t, "data", sh(n, "p", "cat /data/file"), "kept")

	t.Log("in a drain, the server waits for the pods that are stopping")
	sh(n, "p", "echo last >/data/file")
	n.Kubectl("patch", "pod/p", "-p", `{"metadata":{"finalizers":["example.com/slow"]}}`)
	n.Kubectl("delete", "pod/p", "--wait=false")
	own.Kubectl("delete", "pod/"+name+"-0", "--wait=false")
	own.AwaitOutput("serving until the pods that are stopping have gone", "logs", name+"-0")
	n.Kubectl("patch", "pod/p", "-p", `{"metadata":{"finalizers":null}}`)
	pv := n.Get("pvc/data", ".spec.volumeName")
	n.Kubectl("delete", "pvc/data")
	n.AwaitGone("pv/" + pv)
}

func TestDataLostWithAnEmptyDirIsReported(t *testing.T) {
	needTwoNodes(t)
	own := kube.New(t)
	own.Kubectl("label", "namespace", own.Name, "pod-security.kubernetes.io/enforce=baseline")
	_, n := installed(t)
	second(own, "persistence.enabled=false")
	pv := n.Bind(kube.Claim{Name: "data", Class: own.Name})
	own.Kubectl("delete", "pod/"+own.Name+"-nestfs-0")
	n.AwaitEvent("data", "DataLost")
	n.Kubectl("delete", "pvc/data")
	n.AwaitGone("pv/" + pv)
}

func TestTheGaneshaManifestWorksWithOurImage(t *testing.T) {
	needTwoNodes(t)
	_, n := installed(t)
	own := kube.New(t)
	own.Apply(kube.GaneshaRelease(own.Name, own.Name, own.Name, "nestfs:dev", false))
	pv := n.Bind(kube.Claim{Name: "data", Class: own.Name, Size: "1Mi"})
	run(n, pod{name: "a"}, pod{name: "b", node: 2})
	exclude(n, "file")
	n.Kubectl("delete", "pods,pvc", "--all")
	n.AwaitGone("pv/" + pv)
	logs := own.Kubectl("logs", own.Name+"-nfs-server-provisioner-0")
	if strings.Contains(strings.ToLower(logs), "forbidden") {
		t.Fatalf("the log has a Forbidden error:\n%s", logs)
	}
	own.Kubectl("delete", "storageclass/"+own.Name)
}

func TestTheChartTakesOverAGaneshaRelease(t *testing.T) {
	needTwoNodes(t)
	own := kube.New(t)
	name, chart := own.Name+"-nfs-server-provisioner", t.TempDir()
	disk(own, "data-"+name+"-0", "/srv/"+own.Name)
	_, n := installed(t)
	must.OK(t, os.Mkdir(filepath.Join(chart, "templates"), 0o755))
	must.OK(t, os.WriteFile(filepath.Join(chart, "Chart.yaml"),
		[]byte("{apiVersion: v2, name: nfs-server-provisioner, version: 1.8.0}"), 0o644))
	must.OK(t, os.WriteFile(filepath.Join(chart, "templates", "all.yaml"),
		[]byte(kube.GaneshaRelease(own.Name, own.Name, own.Name, "nestfs:dev", true)), 0o644))
	own.Helm("install", own.Name, chart)
	pv := n.Bind(kube.Claim{Name: "data", Class: own.Name})

	// An old PV has only its class's options, so a mount finds everything through the port mapper.
	n.Kubectl("patch", "pv/"+pv, "-p", `{"spec":{"mountOptions":["vers=3","retrans=2","timeo=30"]}}`)
	if isNested() {
		n.Kubectl("patch", "pv/"+pv, "-p",
			`{"spec":{"mountOptions":["vers=3","addr=`+n.Get("pv/"+pv, ".spec.nfs.server")+`"]}}`)
	}
	run(n, pod{name: "p", node: 2})
	sh(n, "p", "flock -w 5 /data/file sh -c 'echo old >/data/file'")

	second(own, "takeOverGanesha=true")
	own.Await("pod/"+name+"-0", ".spec.containers[0].name", "server")
	must.Equal(t, "data", sh(n, "p", "flock -w 60 /data/file cat /data/file"), "old")
	newPV := n.Bind(kube.Claim{Name: "new", Class: own.Name})
	n.Kubectl("delete", "pods,pvc", "--all")
	n.AwaitGone("pv/" + pv)
	n.AwaitGone("pv/" + newPV)
}
