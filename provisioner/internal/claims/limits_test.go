//go:build linux

package claims

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/sig-storage-lib-external-provisioner/v10/controller"

	"github.com/nestfs/nestfs/provisioner/internal/clustertest"
	"github.com/nestfs/nestfs/test/must"
)

// limitedTo returns a Handler, on a disk of its own, that may have so many volumes.
func limitedTo(t *testing.T, volumes int) *Handler {
	s := clustertest.New(t)
	return NewHandler(s.Cluster, s.Catalog, s.Self, s.NFS, &volumes)
}

func orderOf(pv string) controller.ProvisionOptions {
	claim := &corev1.PersistentVolumeClaim{}
	claim.Namespace, claim.Name = "ns", pv
	claim.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Mi")}
	return controller.ProvisionOptions{PVName: pv, PVC: claim, StorageClass: &storagev1.StorageClass{}}
}

func TestAllWorkersTogetherKeepToTheLimitOnVolumes(t *testing.T) {
	const limit = 3
	p := limitedTo(t, limit)
	var workers sync.WaitGroup
	for i := range 16 {
		workers.Go(func() {
			_, err := p.provision(t.Context(), orderOf(fmt.Sprint("pvc-", i)))
			if err != nil && !strings.Contains(err.Error(), "limited to 3 volumes") {
				t.Error(err)
			}
		})
	}
	workers.Wait()
	if got := p.catalog.Len(); got != limit {
		t.Errorf("there are %d volumes, want %d", got, limit)
	}
}

func TestOnlyAVolumeThatExistsKeepsItsPlace(t *testing.T) {
	p := limitedTo(t, 1)
	expect := func(rule string, o controller.ProvisionOptions, made bool) {
		t.Helper()
		if _, err := p.provision(t.Context(), o); (err == nil) != made {
			t.Fatalf("%s: got %v", rule, err)
		}
	}
	doomed := orderOf("pvc-0")
	doomed.PVC.Spec.DataSource = &corev1.TypedLocalObjectReference{Kind: "PersistentVolumeClaim", Name: "absent"}
	expect("a claim whose source is absent", doomed, false)
	expect("it has left its place", orderOf("pvc-1"), true)
	expect("a volume that was made before needs no other", orderOf("pvc-1"), true)
	expect("one too many", orderOf("pvc-2"), false)
	must.OK(t, p.catalog.Delete(t.Context(), "pvc-1"))
	expect("after a deletion", orderOf("pvc-2"), true)
}
