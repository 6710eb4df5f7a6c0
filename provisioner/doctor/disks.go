package doctor

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nestfs/nestfs/provisioner/finding"
	"github.com/nestfs/nestfs/provisioner/internal/names"
	"github.com/nestfs/nestfs/provisioner/internal/objects"
)

// checkDisks warns of servers that can be scheduled away from their data. Such
// a disk is a hostPath PV without node affinity, as minikube's class makes.
func (v *view) checkDisks() (found []finding.Finding) {
	if len(v.nodes.items) < 2 {
		return nil
	}
	for _, pod := range v.pods.items {
		if pod.Labels[names.Role] != names.RoleServer || v.isPinned(&pod) {
			continue
		}
		if slices.ContainsFunc(objects.Claims(&pod), func(claim string) bool { return v.unpinnedDisks[claim] }) {
			found = append(found, finding.Warn("server "+objects.Key(&pod),
				"its disk is a directory on "+pod.Spec.NodeName+", and its next pod may get an empty one elsewhere",
				"set the chart's nodeSelector to "+corev1.LabelHostname+": "+pod.Spec.NodeName))
		}
	}
	return found
}

// isPinned reports whether a pod's selector fits just one node. A required node affinity is taken on trust.
func (v *view) isPinned(pod *corev1.Pod) bool {
	affinity := pod.Spec.Affinity
	if affinity != nil && affinity.NodeAffinity != nil {
		if affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
			return true
		}
	}
	fitting := 0
	for _, node := range v.nodes.items {
		if labels.SelectorFromSet(pod.Spec.NodeSelector).Matches(labels.Set(node.Labels)) {
			fitting++
		}
	}
	return fitting <= 1
}

// unpinnedDisks returns the claims that are bound to a hostPath PV without node affinity.
func unpinnedDisks(volumes []corev1.PersistentVolume) map[string]bool {
	claims := map[string]bool{}
	for _, pv := range volumes {
		if pv.Spec.HostPath != nil && pv.Spec.NodeAffinity == nil {
			claims[objects.BoundClaim(&pv)] = true
		}
	}
	return claims
}
