package doctor

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nestfs/nestfs/provisioner/finding"
	"github.com/nestfs/nestfs/provisioner/internal/lease"
	"github.com/nestfs/nestfs/provisioner/internal/names"
	"github.com/nestfs/nestfs/provisioner/internal/objects"
)

// downSince returns when a node stopped being ready, and whether it is down.
// A node whose kubelet still reports, and whose agent does too, is only unwell.
func (v *view) downSince(name string) (time.Time, bool) {
	i := slices.IndexFunc(v.nodes.items, func(node corev1.Node) bool { return node.Name == name })
	if i < 0 {
		return time.Time{}, false
	}
	for _, c := range v.nodes.items[i].Status.Conditions {
		if c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue {
			_, hasAgent := v.agentReports()[name]
			return c.LastTransitionTime.Time, c.Status == corev1.ConditionUnknown || !hasAgent
		}
	}
	return time.Time{}, false
}

func (v *view) isDown(node string) bool {
	_, down := v.downSince(node)
	return down
}

// checkDownNode says what a node that is down holds up.
func (v *view) checkDownNode(node *corev1.Node, since time.Time) finding.Finding {
	check := "node " + node.Name
	detail := "it is down (NotReady since " + since.UTC().Format(time.RFC3339) + ")"
	outOfService := func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeOutOfService }
	if slices.ContainsFunc(node.Spec.Taints, outOfService) {
		return finding.Warn(check, detail+", and marked out of service, which frees its locks and deletes its pods",
			"remove that taint once the node has restarted, or delete the Node")
	}
	var pods []string
	for _, pod := range objects.Consumers(v.pods.items, v.volumes) {
		if pod.Spec.NodeName == node.Name {
			pods = append(pods, objects.Key(&pod))
		}
	}
	locks := v.locksOf(node.Name)
	if locks > 0 {
		detail += fmt.Sprintf("; locks that it still holds: %d (nestfs locks lists them)", locks)
	}
	if len(pods) > 0 {
		detail += "; pods that are stuck there: " + objects.JoinFew(pods)
	}
	if locks == 0 && len(pods) == 0 {
		return finding.Warn(check, detail, "start the node again, or delete the Node")
	}
	return finding.Fail(check, detail,
		"start the node again; or, if it is surely off, free its locks and delete its pods with: "+
			"kubectl taint node "+node.Name+" "+corev1.TaintNodeOutOfService+"=nodeshutdown:NoExecute")
}

// locksOf returns how many locks the live servers keep for a node that is not ready.
func (v *view) locksOf(node string) (total int) {
	for _, l := range v.leasesOf(names.RoleServer) {
		var countByNode map[string]int
		_ = json.Unmarshal([]byte(l.Annotations[names.StrandedLocks]), &countByNode) // an older server does not say
		if _, alive := lease.Holding(&l); alive {
			total += countByNode[node]
		}
	}
	return total
}
