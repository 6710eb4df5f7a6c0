//go:build cluster

package cluster

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/nestfs/nestfs/test/internal/kube"
	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/must"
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
	system = kube.In(t, "nestfs")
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
	return system, kube.New(t)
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

// A pod idles, with a claim at /data, or with a Block claim at /dev/disk0; if it is privileged, at /disk0.
type pod struct {
	name, claim     string
	node, user      int
	block, readOnly bool
	subPath         string
	image           string // tools, by default
	fsGroup         int    // none, by default
	privileged      bool
}

func (p pod) manifest() string {
	use := fmt.Sprintf("volumeMounts: [{name: v, mountPath: /data, subPath: %q}]", p.subPath)
	if p.block {
		use = "volumeDevices: [{name: v, devicePath: /dev/disk0}]"
	}
	if p.privileged { // it has the node's /dev
		use = strings.ReplaceAll(use, "/dev/disk0", "/disk0")
	}
	group := "null"
	if p.fsGroup != 0 {
		group = fmt.Sprint(p.fsGroup)
	}
	return fmt.Sprintf(`---
apiVersion: v1
kind: Pod
metadata: {name: %s}
spec:
  nodeSelector: {kubernetes.io/hostname: node%d}
  terminationGracePeriodSeconds: 1
  automountServiceAccountToken: false
  securityContext: {runAsUser: %d, fsGroup: %s}
  containers: [{name: main, image: "%s:rig", command: [sleep, "7200"], securityContext: {privileged: %t}, %s}]
  volumes: [{name: v, persistentVolumeClaim: {claimName: %s, readOnly: %t}}]
`, p.name, cmp.Or(p.node, 1), p.user, group, cmp.Or(p.image, "tools"), p.privileged, use,
		cmp.Or(p.claim, "data"), p.readOnly)
}

func run(n kube.Namespace, pods ...pod) {
	n.T.Helper()
	var all strings.Builder
	for _, p := range pods {
		all.WriteString(p.manifest())
	}
	n.Apply(all.String())
	for _, p := range pods {
		n.Await("pod/"+p.name, ".status.phase", "Running")
	}
}

func sh(n kube.Namespace, pod, script string) string {
	n.T.Helper()
	return n.Kubectl("exec", pod, "--", "sh", "-ec", script)
}

// A process runs in a pod while the test goes on.
type process struct {
	t     testing.TB
	lines chan string
}

func start(n kube.Namespace, pod, script string) process {
	n.T.Helper()
	cmd := n.Command("exec", pod, "--", "sh", "-ec", script)
	out, err := cmd.StdoutPipe()
	must.OK(n.T, err)
	cmd.Stderr = cmd.Stdout
	must.OK(n.T, cmd.Start())
	p := process{n.T, make(chan string, 1<<16)}
	go func() {
		defer close(p.lines)
		for lines := bufio.NewScanner(out); lines.Scan(); {
			p.lines <- lines.Text()
		}
	}()
	n.T.Cleanup(func() { _ = cmd.Process.Kill(); _ = cmd.Wait() })
	return p
}

// expect waits for a line that starts with a word, and returns the rest of it.
func (p process) expect(word string) string {
	p.t.Helper()
	last, deadline := "", time.After(kube.Patience)
	for {
		select {
		case line, open := <-p.lines:
			if rest, found := strings.CutPrefix(line, word); found {
				return strings.TrimSpace(rest)
			} else if !open || strings.HasPrefix(line, "failed") || strings.HasPrefix(line, "locked") {
				p.t.Fatalf("wanted %q, but the process said %q and %q", word, last, line)
			}
			last = line
		case <-deadline:
			p.t.Fatalf("no %q; the last line was %q", word, last)
		}
	}
}

// goesOn waits for a writer's next write, and returns how long that took.
func (p process) goesOn() time.Duration {
	p.t.Helper()
	began := time.Now()
	for len(p.lines) > 0 {
		p.expect("wrote")
	}
	p.expect("wrote")
	return time.Since(began).Round(100 * time.Millisecond)
}

// finish stops a writer, which then checks all that it wrote.
func (p process) finish(n kube.Namespace, pod string) {
	p.t.Helper()
	sh(n, pod, "touch /tmp/stop")
	p.expect("checked")
}
