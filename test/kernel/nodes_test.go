//go:build kernel

package kernel

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/must"
)

// A nestedNode is a container as kind's nodes are, with no engine and no
// Kubernetes: it has its own processes, mounts, network, /dev and /run.
type nestedNode struct {
	t       *testing.T
	name    string
	address string
	dir     string // stands for kubelet's directory, or holds a server's data
	pid     int
	version string // that it mounts with: "3", unless a test sets it
	gone    chan struct{}
}

// hostOfNodes is the guest for tests that run the agent, which uses nftables.
var hostOfNodes = rig.Guest{Emulated: true}

// lastNode numbers the nodes, so that no two in a guest share an address.
var lastNode = 1

func newNode(t *testing.T) *nestedNode {
	t.Helper()
	if lastNode == 1 {
		sh(t, "/", "ip link add nodes up type bridge; ip addr add 10.88.0.1/24 dev nodes; modprobe -a nfsv3 nfsv4 fuse")
	}
	lastNode++
	n := &nestedNode{
		t: t, name: fmt.Sprint("node", lastNode), address: fmt.Sprint("10.88.0.", lastNode),
		dir: rig.Dir(t), gone: make(chan struct{}), version: "3",
	}
	// Process 1 only reaps, as an init does.
	init := shell("/", `mount --make-rprivate /; mount -t proc proc /proc; mount -t tmpfs run /run
		mkdir /run/dev; mount -t tmpfs dev /run/dev; cp -a /dev/{null,zero,urandom,fd,loop*} /run/dev
		mount --move /run/dev /dev
		mount --bind `+n.dir+` `+n.dir+`; mount --make-rshared /; hostname `+n.name+`
		touch `+n.dir+`/up; while :; do sleep 1000; done`)
	init.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNS | syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS,
	}
	must.OK(t, init.Start())
	n.pid = init.Process.Pid
	go func() {
		_ = init.Wait() // it only ever ends by being killed
		close(n.gone)
	}()
	t.Cleanup(func() {
		_ = init.Process.Kill()
		if t.Failed() {
			t.Logf("%s logged:\n%s", n.name, must.Get(os.ReadFile(n.dir+"/log"))(t))
		}
		_ = exec.Command("ip", "netns", "delete", n.name).Run()
	})
	must.OK(t, os.WriteFile(n.dir+"/log", nil, 0o644))
	n.awaitFile("up")
	// Like an engine, the host keeps a mount of the node's network.
	sh(t, "/", fmt.Sprintf(`ip netns attach %[1]s %[2]d
		ip link add %[1]s up master nodes type veth peer eth0 netns %[1]s
		printf '%%s\n' 'link set lo up' 'link set eth0 up' 'addr add %[3]s/24 dev eth0' | ip -n %[1]s -batch -`,
		n.name, n.pid, n.address))
	return n
}

func (n *nestedNode) awaitFile(name string) {
	n.t.Helper()
	rig.Eventually(n.t, 2*time.Minute, func() error {
		_, err := os.Stat(filepath.Join(n.dir, name))
		return err
	})
}

func (n *nestedNode) command(script string, args ...string) *exec.Cmd {
	argv := []string{"-t", fmt.Sprint(n.pid), "-m", "-n", "-p", "-u", "bash", "-ec", "cd " + n.dir + "; " + script,
		"bash"}
	return exec.Command("nsenter", append(argv, args...)...)
}

func (n *nestedNode) run(script string, args ...string) string {
	n.t.Helper()
	return rig.Output(n.t, n.command(script, args...))
}

func (n *nestedNode) await(script string) {
	n.t.Helper()
	rig.Eventually(n.t, 2*time.Minute, func() error {
		if out, err := n.command(script).CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", script, err, out)
		}
		return nil
	})
}

// pod runs a script in the background, in a container that has mounted all of the
// node's files. What it mounts in the node's directory reaches the node.
func (n *nestedNode) pod(script string) {
	n.t.Helper()
	const enter = `dir=$PWD; mount --make-slave /; mount --make-slave $TMPDIR; mount --make-rslave /dev
		mount --rbind / /mnt; cd /mnt; pivot_root . mnt; mount --make-rslave /mnt; umount -l /mnt; cd $dir; eval "$1"`
	n.run(`setsid -f unshare -m --propagation unchanged bash -ec "$1" bash "$2" </dev/null >>log 2>&1`, enter, script)
}

func (n *nestedNode) kill() { must.OK(n.t, syscall.Kill(n.pid, syscall.SIGKILL)) }

func (n *nestedNode) endsWithin(limit time.Duration) bool {
	select {
	case <-n.gone:
		return true
	case <-time.After(limit):
		n.t.Logf("%s has not ended, and these threads wait:\n%s", n.name, sh(n.t, "/", `for t in /proc/*/task/*; do
			if grep -qs '^State:.D' $t/status; then cat $t/comm $t/stack || :; fi
		done`))
		return false
	}
}

func (n *nestedNode) startServer(flags ...string) {
	n.t.Helper()
	n.run("mkdir -p data")
	n.pod("exec " + rig.Binary(n.t) + " serve --dir data --listen 0.0.0.0 " + strings.Join(flags, " "))
	n.await("</dev/tcp/127.0.0.1/2049")
}

func (n *nestedNode) startAgent(flags string) {
	n.t.Helper()
	n.run("mkdir -p plugins_registry; rm -f plugins_registry/*")
	n.pod("exec " + rig.Binary(n.t) + " node --node-name " + n.name + " --kubelet-dir $PWD " + flags)
	n.awaitFile("plugins_registry/block.nestfs.io-reg.sock")
	n.await("</dev/tcp/127.0.0.1/111")
}

// killNestfs ends the node's agent or server. The node sees no other's processes.
func (n *nestedNode) killNestfs() {
	n.t.Helper()
	n.run("pkill -9 -x nestfs")
	n.await("! pgrep -x nestfs")
}

func mountOptions(server *nestedNode, version string) string {
	if version != "3" {
		return "vers=" + version + ",addr=" + server.address
	}
	return "vers=3,tcp,port=2049,mountport=20048,mountvers=3,addr=" + server.address
}

// mountVolume mounts the server's export on ./files.
func (n *nestedNode) mountVolume(server *nestedNode) {
	n.t.Helper()
	n.run(fmt.Sprintf("mkdir files; mount -i -t nfs -o %s %s:/ files", mountOptions(server, n.version), server.address))
}

// mapDevice does for a Block volume what kubelet does, and leaves the device at ./disk.
func (n *nestedNode) mapDevice(server *nestedNode) {
	t := n.t
	t.Helper()
	id := "block-" + n.name
	server.run(fmt.Sprintf("truncate -s 16M data/%s.%.6x.img", id, sha256.Sum256([]byte(n.name))))
	conn := must.Get(grpc.NewClient("unix://"+n.dir+"/plugins/block.nestfs.io/csi.sock",
		grpc.WithTransportCredentials(insecure.NewCredentials())))(t)
	defer conn.Close()
	agent := csi.NewNodeClient(conn)
	block := &csi.VolumeCapability{AccessType: &csi.VolumeCapability_Block{Block: &csi.VolumeCapability_BlockVolume{}}}
	attributes := map[string]string{"server": server.address, "mountOptions": mountOptions(server, "3")}
	if n.version == "4.2" {
		attributes["discardMountOptions"] = mountOptions(server, n.version)
	}
	must.Get(agent.NodeStageVolume(t.Context(), &csi.NodeStageVolumeRequest{
		VolumeId: id, StagingTargetPath: "unused", VolumeCapability: block,
		VolumeContext:  attributes,
		PublishContext: map[string]string{"path": "/"},
	}))(t)
	must.Get(agent.NodePublishVolume(t.Context(), &csi.NodePublishVolumeRequest{
		VolumeId: id, TargetPath: n.dir + "/disk", VolumeCapability: block,
	}))(t)
	n.run(`pin=plugins/kubernetes.io/csi/volumeDevices/` + id + `/dev/pod
		install -D /dev/null $pin; mount --bind disk $pin; losetup -f $PWD/$pin`)
}
