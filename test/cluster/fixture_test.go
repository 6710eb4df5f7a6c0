//go:build cluster

package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/nestfs/nestfs/test/internal/kube"
	"github.com/nestfs/nestfs/test/internal/rig"
)

// The server is on node1, with its data here, and its farthest client on the last node.
const serverDisk = "/srv/nestfs"

func isNested() bool { return os.Getenv("RIG_NESTED") != "" }

func lastNode() int {
	if testing.Short() {
		return 1
	}
	return 2
}

func needTwoNodes(t *testing.T) {
	if testing.Short() {
		t.Skip("-short has one node")
	}
}

func rigDo(t testing.TB, args ...string) string {
	t.Helper()
	return rig.Run(t, kube.Path(t, "test/rig/cluster"), args...)
}

func onNode(t testing.TB, node int, script string) string {
	t.Helper()
	return rigDo(t, "node", fmt.Sprint(node), script)
}

func awaitOnNode(t *testing.T, node int, script string) {
	t.Helper()
	kube.Eventually(t, func() error {
		out, err := kube.Combined(exec.Command(kube.Path(t, "test/rig/cluster"), "node", fmt.Sprint(node), script))
		if err != nil {
			return fmt.Errorf("%s: %w\n%s", script, err, out)
		}
		return nil
	})
}

// disk makes a hostPath PV for a server's claim, as the rig has no default class.
func disk(n kube.Namespace, claim, dir string) {
	n.Apply(fmt.Sprintf(`
apiVersion: v1
kind: PersistentVolume
metadata: {name: %[1]s-%[2]s}
spec:
  capacity: {storage: 10Gi}
  accessModes: [ReadWriteOnce]
  claimRef: {namespace: %[1]s, name: %[2]s}
  hostPath: {path: %[3]s, type: DirectoryOrCreate}
  nodeAffinity: {required: {nodeSelectorTerms: [
    {matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [node1]}]}]}}
`, n.Name, claim, dir))
}

// installed returns the namespace of a release with the chart's defaults, which
// the tests share, and a new namespace for the caller's claims.
func installed(t *testing.T) (system, n kube.Namespace) {
	t.Helper()
	return sharedRelease(t), kube.New(t)
}

func sharedRelease(t *testing.T) kube.Namespace {
	t.Helper()
	system := kube.In(t, "nestfs")
	if _, err := system.TryHelm("status", "nestfs"); err != nil {
		disk(system, "data-nestfs-0", serverDisk)
		system.Helm("install", "nestfs", kube.Path(t, "deploy/chart"), "--create-namespace")
	}
	awaitReady(system)
	t.Cleanup(func() {
		if t.Failed() {
			logs, _ := system.Try("logs", "-l", "app.kubernetes.io/name=nestfs", "--prefix", "--tail=30")
			t.Logf("logs:\n%s", logs)
		}
	})
	return system
}

func init() {
	var helm sync.Mutex // the tests for any cluster run in parallel
	onRig = &rigHooks{
		install: func(t *testing.T) {
			helm.Lock()
			defer helm.Unlock()
			sharedRelease(t)
		},
		serveSnapshots: func(t *testing.T) {
			helm.Lock()
			defer helm.Unlock()
			serveSnapshots(t)
		},
		awaitNoTrace: func(t *testing.T, pvs ...string) {
			for _, pv := range pvs {
				awaitNoTrace(t, pv)
			}
			awaitNoWork(t)
		},
	}
}

// awaitNoWork waits until the server's disk holds nothing that is being copied or deleted.
func awaitNoWork(t *testing.T) {
	t.Helper()
	awaitOnNode(t, 1, "cd "+serverDisk+` && test -z "$(ls .nestfs-work)"`)
}

func awaitReady(system kube.Namespace) {
	system.T.Helper()
	system.Await("pod/nestfs-0", ".status.containerStatuses[0].ready", "true")
	system.Await("daemonset/nestfs-node", ".status.numberReady", fmt.Sprint(lastNode()))
}

// nestfs runs an operator's command in the server's pod.
func nestfs(system kube.Namespace, args ...string) string {
	system.T.Helper()
	return system.Kubectl(append([]string{"exec", "nestfs-0", "--", "nestfs"}, args...)...)
}

// awaitDoctor waits until doctor, run from outside, says something.
func awaitDoctor(t *testing.T, parts ...string) {
	t.Helper()
	kube.Eventually(t, func() error {
		out, err := kube.Combined(exec.Command(rig.Binary(t), "doctor"))
		for _, part := range parts {
			if err == nil || !strings.Contains(out, part) {
				return fmt.Errorf("doctor did not fail with %q:\n%s", part, out)
			}
		}
		return nil
	})
}

// killServer ends the server's process with SIGKILL, and waits for the next.
func killServer(system kube.Namespace) {
	system.T.Helper()
	before := system.Get("pod/nestfs-0", ".status.containerStatuses[0].containerID")
	onNode(system.T, 1, "ctr -n k8s.io task kill -s KILL "+strings.TrimPrefix(before, "containerd://"))
	kube.Eventually(system.T, func() error {
		if system.Get("pod/nestfs-0", ".status.containerStatuses[0].containerID") == before {
			return errors.New("the server has not been restarted")
		}
		return nil
	})
	awaitReady(system)
}

func agentOn(system kube.Namespace, node int) string {
	return system.Kubectl("get", "pods", "-l", "nestfs.io/role=agent",
		fmt.Sprint("--field-selector=spec.nodeName=node", node), "-o", "name")
}

func restartAgent(system kube.Namespace, node int) {
	system.T.Helper()
	system.Kubectl("delete", agentOn(system, node))
	kube.Eventually(system.T, func() error {
		out, _ := system.Try("logs", cmp.Or(agentOn(system, node), "none"))
		if !strings.Contains(out, "registered with kubelet") {
			return fmt.Errorf("the new agent has not registered:\n%s", out)
		}
		return nil
	})
}
