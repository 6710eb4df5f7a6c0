//go:build linux

package provisioner

import (
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nestfs/nestfs/test/must"
)

func TestAHeadStartGivesWayToAPVThatComesAfterItsClaim(t *testing.T) {
	for class, want := range map[string]bool{"ours": false, "another": true} {
		synctest.Test(t, func(t *testing.T) {
			c, claims, volumes := cachedCluster()
			claim := &corev1.PersistentVolumeClaim{
				ObjectMeta: metav1.ObjectMeta{
					Namespace: "n", Name: "c",
					Annotations: map[string]string{seenAt: time.Now().Format(time.RFC3339Nano)},
				},
				Spec: corev1.PersistentVolumeClaimSpec{StorageClassName: new("ours")},
			}
			must.OK(t, claims.Add(claim))
			time.AfterFunc(handOverTimeout/2, func() {
				pv := &corev1.PersistentVolume{Spec: corev1.PersistentVolumeSpec{StorageClassName: class}}
				must.OK(t, volumes.Add(pv))
			})
			h := &headStart{cluster: c}
			if got := h.awaitHandOver(t.Context(), claim); got != want {
				t.Errorf("with a PV of the class %s, the answer is %t", class, got)
			}
		})
	}
}
