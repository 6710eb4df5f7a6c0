//go:build cluster

package cluster

import (
	"testing"

	"github.com/nestfs/nestfs/test/internal/kube"
)

func TestACSIClaimOutlivesTheAgent(t *testing.T) {
	needTwoNodes(t)
	system, n := installed(t)
	pv := n.Bind(kube.Claim{Name: "data", Class: "nestfs-csi", Size: "8Mi"})
	run(n, pod{name: "user", node: 2, user: 5, fsGroup: 6, subPath: "sub"})
	sh(n, "user", "echo first >/data/f")
	restartAgent(system, 2)
	sh(n, "user", "echo again >>/data/f; sync /data/f")
	n.Kubectl("delete", "pods,pvc", "--all")
	awaitNoTrace(t, pv)
}
