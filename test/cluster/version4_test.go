//go:build cluster

package cluster

import (
	"testing"
	"time"

	"github.com/nestfs/nestfs/test/internal/kube"
	"github.com/nestfs/nestfs/test/internal/rig"
)

func TestVersion4LocksNeedNoAgentAndNoMountHelper(t *testing.T) {
	needTwoNodes(t)
	if system := kube.In(t, "nestfs"); errOf(system.TryHelm("status", "nestfs")) == nil {
		system.Helm("uninstall", "nestfs", "--wait", "--no-hooks", "--timeout=6m") // the next test installs it again
	}
	for node := 1; node <= 2; node++ {
		awaitOnNode(t, node, "! pgrep -x 'rpcbind|rpc.statd' && ! pgrep -f '^/nestfs node'")
		hideMountHelpers(t, node)
	}
	own, n := kube.New(t), kube.New(t)
	server := own.Name + "-nestfs-0"
	disk(own, "data-"+server, "/srv/"+own.Name)
	own.Helm("install", own.Name, kube.Path(t, "deploy/chart"), "--set", "node.enabled=false,nfs4.lease=30s,"+
		"storageClass.mountOptions={vers=4.2},storageClass.name="+own.Name)
	t.Cleanup(func() {
		_, _ = n.Try("delete", "pods", "--all")
		_, _ = own.TryHelm("uninstall", own.Name, "--no-hooks")
	})
	n.Bind(kube.Claim{Name: "data", Class: own.Name})
	run(n, pod{name: "a"}, pod{name: "b", node: 2})
	rig.Contains(t, sh(n, "b", "grep /data /proc/mounts"), "vers=4.2")

	t.Log("a lock outlives the server's pod, as do those of two nodes that fill one SQLite file")
	holder := hold(n, "a", "fcntl", "kept")
	fillOneDatabase(own, n, server)
	expectBusy(n, "b", "fcntl", "kept")
	rig.Contains(t, own.Kubectl("exec", server, "--", "nestfs", "locks"), n.Name+"/data", onNode(t, 1, "hostname"))

	t.Log("a waiter is served at once, in the middle of a 30 s sleep")
	waiter := start(n, "b", "exec probe fcntl wait /data/kept")
	waiter.expect("waiting")
	time.Sleep(65 * time.Second)
	start(n, "a", "kill -9 "+holder+"; echo killed").expect("killed")
	began := time.Now()
	waiter.expect("locked")
	t.Logf("the waiter had the lock %v after its holder was killed", time.Since(began).Round(10*time.Millisecond))

	t.Log("a node that is cut off loses its lock after its lease, and cannot write under it when it is back")
	cutOff := start(n, "b", `exec 3>>/data/f; flock 3; echo locked; until test -e /tmp/go; do sleep 1; done
		echo late >&3 && sync /dev/fd/3 || echo refused`)
	cutOff.expect("locked")
	const cut = " OUTPUT -t raw -p tcp --dport 2049 -j DROP"
	onNode(t, 2, "iptables -I"+cut)
	expectBusy(n, "a", "flock", "f")
	sh(n, "a", "exec 3>>/data/f; flock -w 120 3; echo taken >&3")
	onNode(t, 2, "iptables -D"+cut)
	sh(n, "b", "touch /tmp/go")
	cutOff.expect("refused")
	rig.Equal(t, "the file", sh(n, "a", "cat /data/f"), "taken")
}

// hideMountHelpers takes them from a node that has any, until the test ends.
func hideMountHelpers(t *testing.T, node int) {
	if !isNested() { // a nested node has none, and cannot change its /usr
		onNode(t, node, `mkdir -p /usr/sbin/hidden
			find /usr/sbin -maxdepth 1 -name '*mount.nfs*' -exec mv -t /usr/sbin/hidden {} +`)
		t.Cleanup(func() { onNode(t, node, "find /usr/sbin/hidden -mindepth 1 -exec mv -t /usr/sbin {} +") })
	}
	onNode(t, node, "! command -v mount.nfs")
}

func errOf(_ string, err error) error { return err }
