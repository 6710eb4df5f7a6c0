//go:build cluster

package cluster

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/nestfs/nestfs/test/internal/kube"
	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/must"
)

func TestTheImageRunsUnderDocker(t *testing.T) {
	if testing.Short() {
		t.Skip("Docker takes minutes when emulated")
	}
	if isNested() {
		t.Skip("nested nodes run no Docker of their own")
	}
	kube.In(t, "default")
	rig.Need(t, "docker-compose")
	// Docker would otherwise stop the node from forwarding its pods' traffic.
	onNode(t, 1, "systemctl start docker && iptables -P FORWARD ACCEPT")
	t.Cleanup(func() { onNode(t, 1, "umount -fl /mnt; docker rm -f nestfs; systemctl stop docker docker.socket") })
	feed(t, 1, kube.Path(t, "dist/nestfs.tar"), "docker load && docker load -i /opt/images/busybox.tar")

	for flags, owner := range map[string]string{"": "5", "--cap-drop ALL": "0", "--user 1000": "1000"} {
		onNode(t, 1, "docker rm -fv nestfs 2>/dev/null; "+
			"docker run -d --name nestfs -p 127.0.0.1:2049:2049 "+flags+" nestfs:dev")
		awaitOnNode(t, 1, "docker logs nestfs 2>&1 | grep -q 'sudo mount'")
		must.Equal(t, "with the printed command and "+flags,
			onNode(t, 1, `eval "$(docker logs nestfs 2>&1 | sed -n 's/^ *sudo //p')" &&
			echo data >/mnt/f && chown 5 /mnt/f && stat -c %u /mnt/f && umount /mnt`), owner)
		must.Equal(t, "the exit status", onNode(t, 1, "docker stop -t 60 nestfs >/dev/null; docker wait nestfs"), "0")
	}

	t.Run("the Compose example", func(t *testing.T) {
		feed(t, 1, must.Get(exec.LookPath("docker-compose"))(t),
			"install -D /dev/stdin /usr/local/lib/docker/cli-plugins/docker-compose")
		feed(t, 1, kube.Path(t, "deploy/examples/compose.yaml"), "install -D /dev/stdin example/compose.yaml")
		t.Cleanup(func() { onNode(t, 1, "cd example && docker compose down -v") })
		onNode(t, 1, "docker tag busybox:rig busybox:1.36") // nothing can be pulled
		const typed = "docker compose up -d nestfs && docker compose run --rm app"
		must.Contains(t, string(must.Get(os.ReadFile(kube.Path(t, "deploy/examples/compose.yaml")))(t)), typed)
		for _, lines := range []string{"1", "2"} {
			must.Equal(t, "lines in the log", onNode(t, 1, "cd example && ("+typed+") 2>errors | wc -l; "+
				"grep -i error errors; docker compose down >/dev/null 2>&1"), lines)
		}
	})
}

// feed runs a script on a node, with a file of this machine as its input.
func feed(t *testing.T, node int, path, script string) {
	t.Helper()
	file := must.Get(os.Open(path))(t)
	defer file.Close()
	cmd := exec.Command(kube.Path(t, "test/rig/cluster"), "node", fmt.Sprint(node), script)
	cmd.Stdin = file
	rig.Output(t, cmd)
}
