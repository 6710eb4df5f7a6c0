//go:build linux

package peers

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/nestfs/nestfs/provisioner/internal/cluster"
	"github.com/nestfs/nestfs/provisioner/internal/names"
	"github.com/nestfs/nestfs/provisioner/internal/pvs"
	"github.com/nestfs/nestfs/test/must"
)

func TestABurstOfClaimsIsSharedByRoomBeforeTheCacheShowsAnyChoice(t *testing.T) {
	pending := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	volumes := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	c := &cluster.Cluster{
		Claims:  corelisters.NewPersistentVolumeClaimLister(pending),
		Volumes: corelisters.NewPersistentVolumeLister(volumes),
	}
	size := func(bytes int64) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceStorage: *pvs.Quantity(bytes)}
	}
	must.OK(t, volumes.Add(&corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: "old", Annotations: map[string]string{names.Server: "a"}},
		Spec:       corev1.PersistentVolumeSpec{Capacity: size(20)},
	}))
	p := &Sharer{Cluster: c}
	var chosen []string
	for _, name := range []string{"1", "2", "3", "4", "5"} {
		must.OK(t, pending.Add(&corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)},
			Spec: corev1.PersistentVolumeClaimSpec{
				Resources: corev1.VolumeResourceRequirements{Requests: size(10)},
			},
		}))
		chosen = append(chosen, p.chooseRoomiest(map[string]int64{"a": 100, "b": 100}, types.UID(name)))
	}
	if want := []string{"b", "b", "a", "b", "a"}; !slices.Equal(chosen, want) {
		t.Errorf("the claims went to %q, want %q", chosen, want)
	}
}
