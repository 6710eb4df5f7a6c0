//go:build cluster

package cluster

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"strings"
	"syscall"
	"testing"

	"github.com/nestfs/nestfs/nfsserver/nfsclient"
	"github.com/nestfs/nestfs/test/internal/kube"
	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/must"
)

const statdUnits = " rpcbind.socket rpcbind rpc-statd"

// holdUntilRestart has pod b take a lock that only a notice of node2's restart will free.
func holdUntilRestart(system, n kube.Namespace, file string) {
	t := n.T
	t.Helper()
	if !isNested() {
		hold(n, "b", "flock", file)
		return
	}
	// The kernel outlives such a node and unlocks for it, so this stands for a lock whose unlock was lost.
	hold(n, "b", "flock", file+"-real")
	lockFromNode2(n, system.Get("service/nestfs", ".spec.clusterIP"), file)
}

// lockFromNode2 takes a lock from node2's own address, which its kernel does not know of.
func lockFromNode2(n kube.Namespace, server, file string) {
	t := n.T
	t.Helper()
	c, root := rig.Connect(t, server+":2049", "/export/"+n.AwaitBound("data"))
	handle := rig.Put(t, c, root, file, "")
	lock := nfsclient.Lock{Client: onNode(t, 2, "hostname"), Owner: 1 << 20, Exclusive: true}
	sender, wire := net.Pipe()
	defer wire.Close()
	go func() { _ = nfsclient.New(sender, 0).Lock(handle, lock, false) }() // only its call is wanted
	call := make([]byte, 1024)
	call = call[:must.Get(wire.Read(call))(t)]
	onNode(t, 2, fmt.Sprintf("bash -ec 'exec 3<>/dev/tcp/%s/2049; echo %s | base64 -d >&3; head -c 4 <&3 >/dev/null'",
		server, base64.StdEncoding.EncodeToString(call)))
	if err := c.TestLock(handle, nfsclient.Lock{Client: "test"}); !errors.Is(err, syscall.EAGAIN) {
		t.Fatalf("testing the lock gave %v", err)
	}
}

func TestAReleaseWithAnothersAgentKnowsItsNodesRestarts(t *testing.T) {
	needTwoNodes(t)
	own := kube.New(t)
	name, dir := own.Name+"-nestfs", "/srv/"+own.Name
	disk(own, "data-"+name+"-0", dir)
	_, n := installed(t)
	second(own)
	n.Bind(kube.Claim{Name: "data", Class: own.Name})
	run(n, pod{name: "b", node: 2})
	server, host := own.Get("service/"+name, ".spec.clusterIP"), onNode(t, 2, "hostname")
	hold(n, "b", "flock", "real")
	lockFromNode2(n, server, "lost")
	c, root := rig.Connect(t, server+":2049", "/export/"+n.AwaitBound("data"))
	must.OK(t, c.Lock(rig.Put(t, c, root, "namesakes", ""), nfsclient.Lock{Client: host, Exclusive: true}, false))

	t.Log("the Node vouches for the other release's agent")
	awaitOnNode(t, 1, fmt.Sprintf(`grep '"client":"%s"[^}]*"vouched":true' %s/.nestfs/agents.json`, host, dir))

	t.Log("a restart frees the node's locks, and not those of a namesake outside the cluster")
	rigDo(t, "crash", "2")
	n.Kubectl("delete", "pod/b", "--force")
	rigDo(t, "up", "2")
	kube.Eventually(t, func() error {
		held := own.Kubectl("exec", name+"-0", "--", "nestfs", "locks")
		must.Contains(t, held, "namesakes")
		if strings.Contains(held, " real ") || strings.Contains(held, " lost ") {
			return fmt.Errorf("the node's locks are still held:\n%s", held)
		}
		return nil
	})
}

func TestLocksAreRightWhicheverStatdRuns(t *testing.T) {
	needTwoNodes(t)
	system, n := installed(t)
	n.Bind(kube.Claim{Name: "data"})
	run(n, pod{name: "a"})
	restartNode := func() {
		rigDo(t, "crash", "2")
		n.Kubectl("delete", "pod/b", "--force") // so that nothing on the node mounts the server again
		rigDo(t, "up", "2")
	}
	// The node's daemons take the port mapper's port while its agent is being started again.
	useNodesStatd := func() {
		onNode(t, 2, "systemctl unmask"+statdUnits+" && "+
			"{ pkill -9 -x nestfs; while pgrep -x nestfs; do sleep 0.1; done; } && "+
			"systemctl start"+statdUnits)
		run(n, pod{name: "b", node: 2})
	}
	awaitFreed := func(file string) {
		kube.Eventually(t, func() error {
			if held := nestfs(system, "locks"); strings.Contains(held, file) {
				return fmt.Errorf("the lock on %s is still held:\n%s", file, held)
			}
			return nil
		})
	}
	const statdsList = "ls /var/lib/nfs/sm | grep ."

	t.Log("the node's statd knows the server, and the agent wins the next start")
	useNodesStatd()
	holdUntilRestart(system, n, "first")
	onNode(t, 2, statdsList)
	restartNode()
	awaitFreed("first")

	t.Log("that statd's notice comes late, after the node has taken a new lock")
	run(n, pod{name: "b", node: 2})
	hold(n, "b", "flock", "new")
	onNode(t, 2, "sm-notify -f")
	system.AwaitOutput("ignored a restart notice", "logs", "nestfs-0")
	expectBusy(n, "a", "flock", "new")
	n.Kubectl("delete", "pod/b")

	t.Log("the agent stands in for nothing, and the node's statd forgets its list at a restart")
	setValue(system, "node.statd", "false", "true")
	useNodesStatd()
	holdUntilRestart(system, n, "second")
	onNode(t, 2, statdsList+" && rm /var/lib/nfs/sm/*")
	restartNode()
	awaitFreed("second")
}
