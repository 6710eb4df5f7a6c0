//go:build cluster

package cluster

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/nestfs/nestfs/test/internal/kube"
	"github.com/nestfs/nestfs/test/internal/rig"
)

func TestTheImageRunsUnderDocker(t *testing.T) {
	if testing.Short() {
		t.Skip("Docker takes minutes when emulated")
	}
	if isNested() {
		t.Skip("nested nodes run no Docker of their own")
	}
	kube.In(t, "default")
	// Docker would otherwise stop the node from forwarding its pods' traffic.
	onNode(t, 1, "systemctl start docker && iptables -P FORWARD ACCEPT")
	t.Cleanup(func() { onNode(t, 1, "umount -fl /mnt; docker rm -f nestfs; systemctl stop docker docker.socket") })
	load := exec.Command(kube.Path(t, "test/rig/cluster"), "node", "1", "docker load && docker load -i /opt/images/busybox.tar")
	image := rig.Get(os.Open(kube.Path(t, "dist/nestfs.tar")))(t)
	defer image.Close()
	load.Stdin = image
	rig.Output(t, load)

	var compose struct {
		Volumes map[string]struct {
			Options map[string]string `json:"driver_opts"`
		}
	}
	rig.Must(t, yaml.Unmarshal(rig.Get(os.ReadFile(kube.Path(t, "deploy/examples/compose.yaml")))(t), &compose))
	o := compose.Volumes["shared"].Options
	onNode(t, 1, fmt.Sprintf("docker volume create -o type=%s -o device=%s -o o=%s shared", o["type"], o["device"], o["o"]))

	for flags, owner := range map[string]string{"": "5", "--cap-drop ALL": "0", "--user 1000": "1000"} {
		onNode(t, 1, "docker rm -fv nestfs 2>/dev/null; docker run -d --name nestfs -p 127.0.0.1:2049:2049 "+flags+" nestfs:dev")
		awaitOnNode(t, 1, "docker logs nestfs 2>&1 | grep -q 'sudo mount'")
		rig.Equal(t, "with the printed command and "+flags, onNode(t, 1, `eval "$(docker logs nestfs 2>&1 | sed -n 's/^ *sudo //p')" &&
			echo data >/mnt/f && chown 5 /mnt/f && stat -c %u /mnt/f && umount /mnt`), owner)
		rig.Equal(t, "as the Compose example's volume", onNode(t, 1, "docker run --rm -v shared:/shared busybox:rig cat /shared/f"), "data")
		rig.Equal(t, "the exit status", onNode(t, 1, "docker stop -t 60 nestfs >/dev/null; docker wait nestfs"), "0")
	}
}
