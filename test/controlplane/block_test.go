//go:build controlplane

package controlplane

import (
	"testing"

	"github.com/nestfs/nestfs/test/internal/kube"
	"github.com/nestfs/nestfs/test/must"
)

// Kubelet tells the agent only a PV's first access mode.
func TestABlockPVHasItsWidestAccessModeFirst(t *testing.T) {
	r, s := running(t, "node.enabled=true")
	shared := r.Bind(kube.Claim{Name: "shared", Class: r.Name, Block: true, Access: "ReadWriteOnce, ReadWriteMany"})
	pv := r.Bind(kube.Claim{Name: "disk", Class: r.Name, Block: true, Access: "ReadOnlyMany, ReadWriteOnce"})
	s.Kill()
	must.Equal(t, "a shared PV", r.Get("pv/"+shared, ".spec.accessModes[*]"), "ReadWriteMany ReadWriteOnce")
	must.Equal(t, "a writer's PV", r.Get("pv/"+pv, ".spec.accessModes[*]"), "ReadWriteOnce ReadOnlyMany")

	t.Log("a PV that an earlier release made is put in order, and stays bound")
	r.Kubectl("patch", "pv/"+pv, "-p", `{"spec":{"accessModes":["ReadOnlyMany","ReadWriteOnce"]}}`)
	must.OK(t, s.Start())
	r.Await("pv/"+pv, ".spec.accessModes[*]", "ReadWriteOnce ReadOnlyMany")
	must.Equal(t, "the claim", r.Get("pvc/disk", ".status.phase"), "Bound")
}
