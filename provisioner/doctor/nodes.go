package doctor

import (
	"cmp"
	"encoding/json"
	"slices"

	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nestfs/nestfs/provisioner/finding"
	"github.com/nestfs/nestfs/provisioner/internal/lease"
	"github.com/nestfs/nestfs/provisioner/internal/mountopt"
	"github.com/nestfs/nestfs/provisioner/internal/names"
)

// checkNodes looks for nodes without an agent, and passes on what agents found.
func (v *view) checkNodes() []finding.Finding {
	if err := cmp.Or(v.nodes.err, v.leases.err); err != nil {
		return []finding.Finding{finding.Skip("nodes", err)}
	}
	needsAgent := slices.ContainsFunc(v.classes, func(c storagev1.StorageClass) bool {
		options := mountopt.AsTyped(c.MountOptions...)
		needsStatd := mountopt.Value(options, "lock") != "nolock" && !mountopt.AsksServedV4(options)
		return v.provisioners[c.Provisioner] && needsStatd
	})
	reports := v.agentReports()
	var found []finding.Finding
	for _, node := range v.nodes.items {
		if since, down := v.downSince(node.Name); down {
			found = append(found, v.checkDownNode(&node, since))
			continue
		}
		check := "node " + node.Name
		report, hasAgent := reports[node.Name]
		if why := v.whyAgentNotRunning(node.Name); why != "" {
			found = append(found, finding.Fail(check, "its agent is not running: "+why, remedyFor(why)))
			continue
		} else if !hasAgent && needsAgent {
			found = append(found, finding.Warn(check,
				"it has no agent: Block and CSI claims fail there, "+
					"and so do NFSv3 mounts with locks unless it runs rpcbind and statd",
				"set node.enabled=true, with tolerations and a selector that fit this node"))
		}
		kubelet, err := version.ParseGeneric(node.Status.NodeInfo.KubeletVersion)
		if err == nil && kubelet.LessThan(version.MajorMinor(1, 22)) {
			found = append(found, finding.Warn(check,
				"kubelet "+kubelet.String()+" runs losetup -j, which BusyBox lacks",
				"for Block claims, use Kubernetes 1.22 or later"))
		}
		var reported []finding.Finding
		_ = json.Unmarshal([]byte(report), &reported) // with no report there is nothing to pass on
		for _, f := range reported {
			if f.Remedy != "" {
				f.Check = check + ": " + f.Check
				found = append(found, f)
			}
		}
	}
	return finding.OrPass(found, "nodes", "%d of %d have an agent, and none reports trouble",
		len(reports), len(v.nodes.items))
}

// agentReports returns, by node, what each live agent has found, as JSON.
func (v *view) agentReports() map[string]string {
	reports := map[string]string{}
	for _, l := range v.leasesOf(names.RoleAgent) {
		if node, alive := lease.Holding(&l); alive {
			reports[node] = l.Annotations[names.Findings]
		}
	}
	return reports
}

func (v *view) whyAgentNotRunning(node string) string {
	for _, pod := range v.pods.items {
		if pod.Labels[names.Role] == names.RoleAgent && pod.Spec.NodeName == node {
			return v.whyNotRunning(&pod)
		}
	}
	return ""
}
