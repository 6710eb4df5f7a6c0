//go:build linux

package provisioner

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/nestfs/nestfs/provisioner/internal/names"
	"github.com/nestfs/nestfs/provisioner/internal/objects"
)

// whyMissing explains a PV whose data is not on the disk with this identity, and gives the remedy.
func whyMissing(pv *corev1.PersistentVolume, diskIdentity string) string {
	if pv.Annotations[names.Identity] != diskIdentity {
		return objects.OtherDisk + "; " + objects.OtherDiskRemedy
	}
	return "the volume's data is gone from the server's disk; " + objects.GoneRemedy
}
