package doctor

import (
	"github.com/nestfs/nestfs/provisioner/finding"
	"github.com/nestfs/nestfs/provisioner/internal/lease"
	"github.com/nestfs/nestfs/provisioner/internal/names"
	"github.com/nestfs/nestfs/provisioner/internal/objects"
)

func (v *view) checkServers() []finding.Finding {
	var found []finding.Finding
	explained := map[string]bool{}
	for _, pod := range v.pods.items {
		if pod.Labels[names.Role] != names.RoleServer {
			continue
		}
		if node := pod.Spec.NodeName; v.isDown(node) {
			explained[objects.Key(&pod)] = true
			found = append(found, finding.Fail("server "+objects.Key(&pod),
				"its node "+node+" is down, so its volumes wait", "start that node again"))
		} else if why := v.whyNotRunning(&pod); why != "" {
			explained[objects.Key(&pod)] = true
			found = append(found, finding.Fail("server "+objects.Key(&pod), why, remedyFor(why)))
		}
	}
	running := len(v.outsideServers)
	for _, l := range v.leasesOf(names.RoleServer) {
		if server, alive := lease.Holding(&l); alive {
			running++
		} else if volumes := l.Annotations[names.Volumes]; volumes != "0" && !explained[server] {
			found = append(found, finding.Fail("server "+server,
				"it is not running, and holds "+volumes+" volumes or snapshots",
				"bring it back: install the chart again, or raise replicaCount; "+
					"if it is gone for good, delete its Lease"))
		}
	}
	switch {
	case v.leases.err != nil:
		found = append(found, finding.Skip("servers", v.leases.err))
	case running == 0 && len(found) == 0 && v.options.Provisioner == "":
		found = append(found, finding.Fail("servers", "there is a class, but no server is running",
			"look at the StatefulSet's events, or install the chart again"))
	}
	return finding.OrPass(found, "servers", "%d running", running)
}

func (v *view) checkGanesha() (found []finding.Finding) {
	for _, pod := range v.pods.items {
		if why := v.whyNotRunning(&pod); objects.HasGaneshaImage(&pod) && why != "" {
			found = append(found, finding.Fail("Ganesha provisioner "+objects.Key(&pod),
				why+" (in a nested cluster, the usual cause is that rpc.statd dies of a huge open-file limit)",
				"change its image to nestfs, which runs no statd; nestfs migrate says what to do first"))
		}
	}
	return found
}
