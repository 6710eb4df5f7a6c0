package doctor

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/nestfs/nestfs/provisioner/finding"
	"github.com/nestfs/nestfs/provisioner/internal/mountopt"
	"github.com/nestfs/nestfs/provisioner/internal/names"
	"github.com/nestfs/nestfs/provisioner/internal/objects"
)

func (v *view) checkVolumes() []finding.Finding {
	var found []finding.Finding
	for _, pv := range v.volumes {
		check := "PV " + pv.Name
		switch options := objects.MountOptions(&pv); {
		case mountopt.AsksUnservedV4(options, true):
			found = append(found, finding.Fail(check,
				"it asks for NFSv"+mountopt.Version4(options)+", which nestfs does not speak",
				"run nestfs migrate --apply"))
		case mountopt.AsksUnservedV4(options, v.serverHasV4(&pv)):
			found = append(found, finding.Fail(check, "it asks for NFSv4, which is off on its server",
				"set nfs4.enabled=true"))
		}
		if detail, remedy := v.deadAddress(&pv); detail != "" {
			found = append(found, finding.Fail(check, detail, remedy))
		}
		found = append(found, v.checkData(&pv)...)
	}
	return finding.OrPass(found, "PVs", "%d, with live addresses and options that work", len(v.volumes))
}

func (v *view) serverHasV4(pv *corev1.PersistentVolume) bool {
	return !slices.ContainsFunc(v.servers.items, func(s server) bool {
		return s.name == pv.Annotations[names.Server] && s.says[names.NFS4] == "false"
	})
}

func (v *view) deadAddress(pv *corev1.PersistentVolume) (detail, remedy string) {
	address := objects.Address(pv)
	for _, s := range v.servers.items {
		if now := s.says[names.Address]; s.alive && s.name == pv.Annotations[names.Server] && now != "" {
			if now == address {
				return "", ""
			}
			return fmt.Sprintf("it names %s, but its server is now at %s", address, now),
				objects.AddressRepair(s.namespace+"/"+s.says[names.Service], address)
		}
	}
	_, notIP := netip.ParseAddr(address)
	// A name may resolve only on the nodes.
	if notIP != nil || v.inCluster(address) || v.outsideServers[endpointOf(pv)] {
		return "", ""
	}
	return fmt.Sprintf("it names %s, which is no Service's or pod's address, and does not answer from here", address),
		"make the server's Service again with clusterIP: " + address +
			"; or, if the server is outside the cluster, start it"
}

// checkData passes on what a PV's server has said of its data.
func (v *view) checkData(pv *corev1.PersistentVolume) []finding.Finding {
	check := "PV " + pv.Name
	for _, e := range slices.Backward(v.warningsAbout(pv)) {
		switch {
		case e.Reason == names.ReasonDataLost && strings.Contains(e.Message, objects.OtherDisk):
			return []finding.Finding{finding.Fail(check, objects.OtherDisk+", as it lately reported",
				"unless nestfs volumes lists the volume again, "+objects.OtherDiskRemedy)}
		case e.Reason == names.ReasonDataLost || e.Reason == names.ReasonVolumeUnavailable:
			return []finding.Finding{finding.Fail(check, "its data was lately not on the server's disk",
				"if nestfs volumes still says lost, "+objects.GoneRemedy)}
		}
	}
	return nil
}

// stuckAfter is how long a claim or a pod may wait, with no event to say why, before it counts as stuck.
const stuckAfter = 30 * time.Second

func (v *view) checkClaims() []finding.Finding {
	var found []finding.Finding
	bound := 0
	for _, claim := range v.claims {
		check := "claim " + objects.Key(&claim)
		className := *cmp.Or(claim.Spec.StorageClassName, new(""))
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
