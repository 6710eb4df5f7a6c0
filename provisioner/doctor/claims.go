package doctor

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"

	"github.com/nestfs/nestfs/provisioner/finding"
	"github.com/nestfs/nestfs/provisioner/internal/objects"
)

// stuckAfter is how long a claim or a pod may wait, with no event to say why, before it counts as stuck.
const stuckAfter = 30 * time.Second

func (v *view) checkClaims() []finding.Finding {
	var found []finding.Finding
	bound := 0
	for _, claim := range v.claims {
		check := "claim " + objects.Key(&claim)
		className := ptr.Deref(claim.Spec.StorageClassName, "")
		i := slices.IndexFunc(v.classes, func(c storagev1.StorageClass) bool { return c.Name == className })
		pending := claim.Status.Phase == corev1.ClaimPending
		events := v.warningsAbout(&claim)
		switch {
		case i < 0 && pending && strings.Contains(className, "nestfs"):
			found = append(found, finding.Fail(check, "there is no class "+className,
				"name one that kubectl get storageclass lists"))
		case i < 0 || !v.provisioners[v.classes[i].Provisioner]: // it is not ours
		case !pending:
			bound++
		case len(events) > 0:
			found = append(found, finding.Fail(check, "pending: "+oneLine(events[len(events)-1].Message),
				"do as that says; the claim is tried again by itself"))
		case objects.Provisioner(&claim) != "" && time.Since(claim.CreationTimestamp.Time) > stuckAfter:
			found = append(found, finding.Fail(check, "pending, and no server has finished with it",
				"if a server is down, see above; a large clone reports its progress in events"))
		}
	}
	return finding.OrPass(found, "claims", "%d bound, none stuck", bound)
}
