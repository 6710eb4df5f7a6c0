//go:build linux

package provisioner

import (
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
)

func TestAHeadStartGivesWayToAPVThatComesAfterItsClaim(t *testing.T) {
	for class, want := range map[string]bool{"ours": false, "another": true} {
		synctest.Test(t, func(t *testing.T) {
			claims, volumes := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil), cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
			p := &Provisioner{claims: corelisters.NewPersistentVolumeClaimLister(claims), volumes: corelisters.NewPersistentVolumeLister(volumes)}
			claim := &corev1.PersistentVolumeClaim{
				ObjectMeta: metav1.ObjectMeta{Namespace: "n", Name: "c", Annotations: map[string]string{seenAt: time.Now().Format(time.RFC3339Nano)}},
				Spec:       corev1.PersistentVolumeClaimSpec{StorageClassName: new("ours")},
			}
			_ = claims.Add(claim) // both have a key
			time.AfterFunc(handOverPatience/2, func() {
				_ = volumes.Add(&corev1.PersistentVolume{Spec: corev1.PersistentVolumeSpec{StorageClassName: class}})
			})
			if got := p.due(t.Context(), claim); got != want {
				t.Errorf("with a PV of the class %s, due is %t", class, got)
			}
		})
	}
}
