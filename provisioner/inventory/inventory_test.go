//go:build linux

package inventory

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/nestfs/nestfs/provisioner/internal/catalog"
)

func TestARestoreWhoseClaimNeverCameIsNotLive(t *testing.T) {
	for _, c := range []struct {
		phase corev1.PersistentVolumePhase
		claim corev1.ObjectReference
		want  State
	}{
		{corev1.VolumeAvailable, corev1.ObjectReference{Name: "restored"}, Reserved},
		{corev1.VolumeReleased, corev1.ObjectReference{Name: "just-restored"}, Reserved},
		{corev1.VolumePending, corev1.ObjectReference{Name: "new", UID: "1"}, Live},
		{corev1.VolumeBound, corev1.ObjectReference{Name: "applied", UID: "1"}, Live},
	} {
		var pv corev1.PersistentVolume
		pv.Spec.ClaimRef, pv.Status.Phase = &c.claim, c.phase
		if got := stateOf(catalog.Volume{Served: true}, &pv); got != c.want {
			t.Errorf("%s: got %s, want %s", c.claim.Name, got, c.want)
		}
	}
}
