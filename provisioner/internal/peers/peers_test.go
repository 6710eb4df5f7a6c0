//go:build linux

package peers

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/nestfs/nestfs/provisioner/internal/catalog"
	"github.com/nestfs/nestfs/provisioner/internal/claims"
	"github.com/nestfs/nestfs/provisioner/internal/clustertest"
	"github.com/nestfs/nestfs/provisioner/internal/consumers"
	"github.com/nestfs/nestfs/provisioner/internal/identity"
	"github.com/nestfs/nestfs/provisioner/internal/kubeapi"
	"github.com/nestfs/nestfs/provisioner/internal/names"
	"github.com/nestfs/nestfs/provisioner/internal/nodes"
	"github.com/nestfs/nestfs/provisioner/internal/pvs"
	"github.com/nestfs/nestfs/test/must"
)

func TestABurstOfClaimsIsSharedByRoomBeforeTheCacheShowsAnyChoice(t *testing.T) {
	pending := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	volumes := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	c := &kubeapi.Cluster{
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

func TestAClaimIsServedByTheLiveServerWhoseNameItBears(t *testing.T) {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "data"}}
	s, ctx := clustertest.New(t, claim), t.Context()
	sharerIn := func(pod string) *Sharer {
		self := &identity.Server{Provisioner: "ours", Namespace: "ns", Pod: pod}
		handler := claims.NewHandler(s.Cluster, s.Catalog, self, s.NFS, nil)
		return &Sharer{Handler: handler, Cluster: s.Cluster, Catalog: s.Catalog, Self: self}
	}
	go sharerIn("a").Announce(ctx, &consumers.Watch{}, &nodes.Watch{})
	must.Soon(t, "a has a Lease", func() bool {
		_, err := s.Cluster.Client.CoordinationV1().Leases("ns").Get(ctx, "a", metav1.GetOptions{})
		return err == nil
	})
	b := sharerIn("b")
	b.Watch(ctx)

	for _, c := range []struct {
		provisioner, server string
		ours                bool
		written             string
	}{
		{"ours", "ns/b", true, ""},
		{"ours", "ns/a", false, ""},
		{"theirs", "", false, ""},
		{"ours", "ns/dead", false, "ns/a"}, // the first of two with the same room
	} {
		claim.Annotations = map[string]string{names.StorageProvisioner: c.provisioner, names.Server: c.server}
		ours := b.ShouldProvision(ctx, claim)
		stored, err := s.Cluster.Client.CoreV1().PersistentVolumeClaims("team").Get(ctx, "data", metav1.GetOptions{})
		must.OK(t, err)
		if written := stored.Annotations[names.Server]; ours != c.ours || written != c.written {
			t.Errorf("%+v: got %t, and %q was written", c, ours, written)
		}
	}
}

func TestACopyIsMadeWhereItsSourceIs(t *testing.T) {
	source := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: "source", UID: "1"},
		Spec:       corev1.PersistentVolumeClaimSpec{VolumeName: "pvc-1"},
	}
	s := clustertest.New(t, source, &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "class"}})
	pv := pvs.New(catalog.Record{Name: "pvc-1"}, s.Self, s.Self.Fixed)
	pv.Spec.ClaimRef = &corev1.ObjectReference{UID: source.UID}
	s.AddPV(t, pv)
	clone := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{names.StorageProvisioner: s.Self.Provisioner}},
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: new("class"),
			DataSource:       &corev1.TypedLocalObjectReference{Kind: "PersistentVolumeClaim", Name: source.Name},
		},
	}
	// Neither sees the other's Lease, so each would take any claim that starts empty.
	peer := &identity.Server{Provisioner: s.Self.Provisioner, Disk: "other", Fixed: identity.Endpoint{Host: "peer"}}
	for self, want := range map[*identity.Server]bool{s.Self: true, peer: false} {
		handler := claims.NewHandler(s.Cluster, s.Catalog, self, s.NFS, nil)
		sharer := &Sharer{Handler: handler, Cluster: s.Cluster, Catalog: s.Catalog, Self: self}
		sharer.Watch(t.Context())
		if got := sharer.ShouldProvision(t.Context(), clone); got != want {
			t.Errorf("the server at %s says %t", self.Fixed.Host, got)
		}
	}
}
