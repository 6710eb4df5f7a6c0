//go:build kernel

package kernel

import (
	"fmt"
	"testing"

	"github.com/nestfs/nestfs/test/must"
)

// namesake returns a node that is called twin, as others are.
func namesake(t *testing.T) *nestedNode {
	n := newNode(t)
	n.run("hostname twin")
	return n
}

func TestVersion3LocksBelongToAMachineWhateverItsNameAndAddress(t *testing.T) {
	hostOfNodes.Run(t, func(t *testing.T) {
		server, a, b := newNode(t), namesake(t), namesake(t)
		server.startServer()
		for _, n := range []*nestedNode{a, b} {
			n.startAgent("")
			n.mountVolume(server)
		}
		expectBusy := func() {
			t.Helper()
			must.Equal(t, "a namesake's lock", b.run("exec 3>>files/f; flock -n 3 || echo busy"), "busy")
		}

		t.Log("the first process of each has the same number, and only one gets the lock")
		a.pod(`exec 3>>files/f; flock 3; touch locked
			until test -e unlock; do sleep 0.1; done; flock -u 3; touch unlocked
			until test -e again; do sleep 0.1; done; flock 3; touch relocked; exec sleep 1000`)
		a.awaitFile("locked")
		expectBusy()
		server.run("grep 'same host name' log")

		t.Log("the holder can unlock from a new address, after many calls and a kill of the server")
		a.run("exec 3>>files/g; for i in $(seq 20); do flock 3; flock -u 3; done")
		server.killNestfs()
		a.run(fmt.Sprintf("ip addr del %s/24 dev eth0; ip addr add 10.88.0.200/24 dev eth0", a.address))
		server.startServer()
		expectBusy()
		a.run("touch unlock")
		a.awaitFile("unlocked")
		b.run("flock -n files/f true")

		t.Log("when it starts again at a third address, it loses its lock, and its namesake does not")
		a.run("touch again")
		a.awaitFile("relocked")
		b.pod("exec 3>>files/g; flock 3; touch locked; exec sleep 1000")
		b.awaitFile("locked")
		server.await("grep 10.88.0.200 data/.nestfs/agents.json")
		a.run("ip link set eth0 down")
		restarted := namesake(t)
		restarted.run("mkdir -p plugins/block.nestfs.io; cp -a " + a.dir + "/plugins/block.nestfs.io/statd plugins/*/")
		restarted.startAgent("")
		b.await("flock -n files/f true")
		restarted.mountVolume(server)
		must.Equal(t, "the namesake's lock", restarted.run("exec 3>>files/g; flock -n 3 || echo busy"), "busy")
		a.run("ip link set eth0 up")
	})
}
