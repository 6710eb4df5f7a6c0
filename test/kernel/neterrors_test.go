//go:build kernel

package kernel

import (
	"fmt"
	"strings"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/nestfs/nestfs/test/must"
)

// The guest's kernel is older than 6.15, and logs each option that it refuses.
func TestTheAgentMountsOnAKernelThatLacksFatalNeterrors(t *testing.T) {
	hostOfNodes.Run(t, func(t *testing.T) {
		server, n := newNode(t), newNode(t)
		server.startServer()
		n.startAgent("")
		n.awaitFile("plugins/fs.nestfs.io/csi.sock")
		conn := must.Get(grpc.NewClient("unix://"+n.dir+"/plugins/fs.nestfs.io/csi.sock",
			grpc.WithTransportCredentials(insecure.NewCredentials())))(t)
		defer conn.Close()
		publish := func(dir, options string) error {
			mount := &csi.VolumeCapability_MountVolume{MountFlags: []string{options}}
			_, err := csi.NewNodeClient(conn).NodePublishVolume(t.Context(), &csi.NodePublishVolumeRequest{
				VolumeId: "files", TargetPath: n.dir + "/" + dir,
				VolumeCapability: &csi.VolumeCapability{AccessType: &csi.VolumeCapability_Mount{Mount: mount}},
				VolumeContext:    map[string]string{"server": server.address, "path": "/"},
			})
			return err
		}
		for i, version := range []string{"3", "4.2"} {
			must.OK(t, publish(version, mountOptions(server, version)))
			refusals := strings.Count(sh(t, "/", "dmesg"), "Unknown parameter 'fatal_neterrors'")
			must.Equal(t, "the kernel's refusals", refusals, i+1)
			n.run("echo " + version + " >" + version + "/f; umount " + version)
			must.Equal(t, "the file", server.run("cat data/f"), version)
		}
		own := publish("own", mountOptions(server, "4.2")+",fatal_neterrors=default")
		must.Contains(t, fmt.Sprint(own), "refuses the mount options", "fatal_neterrors=default")
	})
}
