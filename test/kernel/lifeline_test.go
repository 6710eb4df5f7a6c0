//go:build kernel

package kernel

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/google/nftables"

	"github.com/nestfs/nestfs/blockmap"
	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/must"
)

// mayTake is how long a node's death may take. Without a lifeline it never ends.
const mayTake = 30 * time.Second

// busyPair returns a server, and a client on which a database, a slow writer, a
// busy one, a held lock and a mounted Block volume are running.
func busyPair(t *testing.T, version, agentFlags string) (server, client *nestedNode) {
	server, client = newNode(t), newNode(t)
	client.version = version
	server.startServer()
	client.startAgent(agentFlags)
	client.mountVolume(server)
	client.mapDevice(server)
	client.run("mkfs.ext4 -q disk; sqlite3 files/db 'create table t(n)'")
	if agentFlags == "" {
		client.await("! grep -q " + client.dir + ".*/volumeDevices/ /sys/block/loop*/loop/backing_file")
		client.run("find /dev/nestfs-* -ls") // as a runtime does for a privileged container
	}
	client.pod(`mount -t ext4 disk /mnt
		while date >>/mnt/f; do sync /mnt/f; date >>/mnt/g; touch block; sleep 1; done`)
	client.pod(`flock files/lock sh -c 'touch locked; exec sleep 1000' &
		while echo line; do touch slow; sleep 1; done | cat >files/slow &
		while echo 'insert into t values(1);'; do echo .system touch database; sleep 1; done | sqlite3 -bail files/db &
		while dd if=/dev/zero of=files/busy bs=64k count=32 status=none; do touch busy; done`)
	for _, sign := range []string{"locked", "slow", "busy", "database", "block"} {
		client.awaitFile(sign)
	}
	return server, client
}

func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes minutes")
	}
}

func expectNoLoops(t *testing.T) {
	t.Helper()
	rig.Eventually(t, mayTake, func() error {
		if loops := must.Get(blockmap.Loops())(t); len(loops) > 0 {
			return fmt.Errorf("loop devices are left: %v", loops)
		}
		return nil
	})
}

func expectDeath(t *testing.T, nodes ...*nestedNode) {
	t.Helper()
	began := time.Now()
	for _, n := range nodes {
		if !n.endsWithin(mayTake) {
			t.Fatalf("%s hangs:\n%s", n.name,
				sh(t, "/", "ps -eLo pid,stat,wchan:32,comm | grep -v ' [SI]'; ss -tanN "+n.name))
		}
	}
	t.Logf("the nodes were gone after %v", time.Since(began).Round(100*time.Millisecond))
	expectNoLoops(t)
}

func TestANestedNodeCanAlwaysDie(t *testing.T) {
	hostOfNodes.Run(t, func(t *testing.T) {
		for _, version := range []string{"3", "4.2"}[:scale(1, 2)] {
			t.Run("with its server, in version "+version, func(t *testing.T) {
				server, client := busyPair(t, version, "")
				server.kill()
				client.kill()
				expectDeath(t, server, client)
			})
		}

		t.Run("while it is idle, so that its agent has the last copy of its mounts", func(t *testing.T) {
			server, client := newNode(t), newNode(t)
			server.startServer()
			client.startAgent("")
			client.mountVolume(server)
			client.run("mount --make-rprivate /; umount files")
			client.kill()
			expectDeath(t, client)
		})

		t.Run("long after its server has fallen silent, and its agent has been killed", func(t *testing.T) {
			skipIfShort(t)
			server, client := busyPair(t, "3", "")
			client.killNestfs()
			server.kill()
			client.await("! ss -Htn state established dst " + server.address + " | grep .")
			sh(t, "/", "ip link del "+server.name)
			client.run("ip neigh replace " + server.address + " dev eth0 lladdr 02:00:00:00:00:01")
			client.await("ss -Htn state syn-sent dport 2049 | grep .")
			time.Sleep(70 * time.Second) // left to itself, TCP would by now send its next SYN a minute later
			client.kill()
			expectDeath(t, server, client)
		})

		t.Run("before its server, which gets what it had not yet written", func(t *testing.T) {
			skipIfShort(t)
			server, client := newNode(t), newNode(t)
			server.startServer()
			client.startAgent("")
			client.mountVolume(server)
			client.pod("(until test -e go; do sleep 0.2; done; printf %4000000s; touch written; " +
				"sleep 1000) | cat >files/last")
			server.awaitFile("data/last")
			// This closes the connection, and the agent must open another as the node stops.
			server.killNestfs()
			server.startServer()
			client.run("touch go")
			client.awaitFile("written")
			must.Equal(t, "bytes on the server beforehand", server.run("stat -c %s data/last"), "0")
			client.run("pkill -x nestfs")
			client.await("! pgrep -x nestfs")
			client.run("ss -Htn state established dport 2049 | grep .")
			client.kill()
			expectDeath(t, client)
			must.Equal(t, "bytes on the server", server.run("stat -c %s data/last"), "4000000")
		})
	})
}

func TestTheLifelineLeavesALiveNodeAlone(t *testing.T) {
	skipIfShort(t)
	hostOfNodes.Run(t, func(t *testing.T) {
		server, client := busyPair(t, "3", "")
		goesOn := func(when string) {
			t.Helper()
			client.run("rm slow busy database block")
			for _, sign := range []string{"slow", "busy", "database", "block"} {
				client.awaitFile(sign)
			}
			for line := range strings.Lines(string(must.Get(os.ReadFile(client.dir + "/log"))(t))) {
				if !strings.Contains(line, "level=INFO") {
					t.Fatalf("%s, a pod or the agent said: %s", when, line)
				}
			}
		}
		serverAway := func() {
			server.killNestfs()
			time.Sleep(5 * time.Second) // for the client to try again, which it does every three
			server.startServer()
		}

		client.killNestfs()
		serverAway()
		goesOn("with no agent")

		server.killNestfs()
		client.await("! ss -Htn state established dst " + server.address + " | grep .")
		client.run("ip neigh replace " + server.address + " dev eth0 lladdr 02:00:00:00:00:01")
		server.startServer()
		time.Sleep(30 * time.Second) // for several attempts to be refused as too old
		client.run("ip neigh del " + server.address + " dev eth0")
		goesOn("after the server was silent")

		client.startAgent("")
		client.run("ip link del nestfs-alive")
		client.await("ip rule | grep -q 2049 && ip route show table 204 | grep -q nestfs-alive")
		serverAway()
		goesOn("after the agent mended its link")

		client.killNestfs()
		client.startAgent("--lifeline=false")
		must.Equal(t, "what is left", client.run("ip rule | grep -v 'lookup [a-z]' || true; "+
			"ip -o link | grep nestfs || true; ip route show table all | grep 'table 20' || true"), "")
		serverAway()
		goesOn("with the lifeline turned off")
		client.kill()
		expectDeath(t, client)
	})
}

func TestTheLifelineFollowsCallsButNotAnswers(t *testing.T) {
	skipIfShort(t)
	hostOfNodes.Run(t, func(t *testing.T) {
		node := newNode(t)
		node.startAgent("")
		network := must.Get(os.Open("/run/netns/" + node.name))(t)
		defer network.Close()
		firewall := must.Get(nftables.New(nftables.WithNetNSFd(int(network.Fd()))))(t)
		table := &nftables.Table{Family: nftables.TableFamilyIPv4, Name: "nestfs"}
		begun := must.Get(firewall.GetSetByName(table, "begun"))(t)
		firewall.FlushSet(begun)
		must.OK(t, firewall.Flush())
		// The call goes to the port mapper's port, and its answer to the lock port.
		node.run("echo 32803 32803 >/proc/sys/net/ipv4/ip_local_port_range; </dev/tcp/127.0.0.1/111")
		must.Equal(t, "attempts followed", len(must.Get(firewall.GetSetElements(begun))(t)), 1)
	})
}

func TestAHostIsRescuedFromANodeThatHadNoLifeline(t *testing.T) {
	skipIfShort(t)
	hostOfNodes.Run(t, func(t *testing.T) {
		nestfs := func(args ...string) (string, error) {
			out, err := exec.Command(rig.Binary(t), args...).CombinedOutput()
			return string(out), err
		}
		bystander := newNode(t)
		bystander.startAgent("")
		server, client := busyPair(t, "3", "--lifeline=false")
		bystander.mountVolume(server)
		bystander.mapDevice(server)
		must.Contains(t, must.Get(nestfs("node", "rescue"))(t), "No dead node")

		server.killNestfs()
		client.kill()
		if client.endsWithin(10 * time.Second) {
			t.Fatal("the node died without a lifeline, so these tests prove nothing")
		}
		rig.Refused(t, "dead containers", server.address+":/", "loop devices", "nestfs node rescue")(nestfs("doctor"))
		report := must.Get(nestfs("node", "rescue"))(t)
		t.Log(report)
		must.Contains(t, report, "Cut off "+server.address+":/", "had not synced is lost", "cat", "block-"+client.name)
		if !client.endsWithin(mayTake) {
			t.Fatal("the node still hangs")
		}
		must.Contains(t, must.Get(nestfs("doctor"))(t), "none has left")

		server.startServer()
		bystander.run("echo alive >files/bystander; " +
			"dd if=/dev/zero of=disk bs=4k count=1 oflag=direct,sync status=none")
		must.Equal(t, "the live node's loop devices", len(must.Get(blockmap.Loops())(t)), 2)
		bystander.kill()
		must.Equal(t, "the idle node ends", bystander.endsWithin(mayTake), true)
		expectNoLoops(t)
	})
}
