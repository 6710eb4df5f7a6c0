//go:build linux

package audit

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nestfs/nestfs/provisioner/internal/catalog"
	"github.com/nestfs/nestfs/provisioner/internal/clustertest"
	"github.com/nestfs/nestfs/provisioner/internal/names"
	"github.com/nestfs/nestfs/provisioner/internal/pvs"
	"github.com/nestfs/nestfs/test/must"
)

func TestASizeThatHoldsNoFileNamesItsUnit(t *testing.T) {
	for size, want := range map[string]string{
		"200m":           "asks for 200m, which holds no file. The unit m means thousandths",
		"10":             "without a unit means bytes",
		"4Ki":            "",
		"1181116006400m": "", // how the API server spells 1.1Gi
	} {
		var claim corev1.PersistentVolumeClaim
		claim.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(size)}
		if got := sizeMistake(&claim); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", size, got, want)
		}
	}
}

func auditOnce(t *testing.T, s clustertest.Server) {
	(&auditor{cluster: s.Cluster, catalog: s.Catalog, self: s.Self}).audit(t.Context())
}

func TestAVolumeWithoutAPVGoesOnlyIfNobodyCanMissIt(t *testing.T) {
	s := clustertest.New(t, &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "awaited"}})
	for _, name := range []string{"abandoned", "awaited", "written"} {
		r := catalog.Record{Name: name, Claim: catalog.Claim{Name: name}}
		must.OK(t, s.Catalog.Create(t.Context(), r, catalog.Root{UID: -1, GID: -1, Mode: 0o777}))
	}
	must.OK(t, os.WriteFile(filepath.Join(s.NFS.Dir(), "written", "file"), nil, 0o600))
	auditOnce(t, s)
	got := map[string]bool{}
	for _, v := range s.Catalog.List() {
		got[v.Name] = v.Published
	}
	if want := map[string]bool{"awaited": false, "written": true}; !maps.Equal(got, want) {
		t.Errorf("whether each volume is published: got %v, want %v", got, want)
	}
}

func TestAPVIsPutInOrderAndToldThatItsDataIsLost(t *testing.T) {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "data", UID: "1"}}
	s := clustertest.New(t, claim)
	pv := pvs.New(catalog.Record{Name: "pvc-1", Block: true}, s.Self, s.Self.Fixed)
	pv.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadOnlyMany, corev1.ReadWriteOnce}
	pv.Spec.ClaimRef, pv.Status.Phase = &corev1.ObjectReference{Name: "data", UID: "1"}, corev1.VolumeBound
	s.AddPV(t, pv)
	auditOnce(t, s)
	auditOnce(t, s)
	if len(s.Events) != 2 {
		t.Fatalf("there are %d events, want one on the PV and one on the claim", len(s.Events))
	}
	if event := <-s.Events; !strings.HasPrefix(event, "Warning DataLost") {
		t.Errorf("got the event %q", event)
	}
	pv, err := s.Cluster.Client.CoreV1().PersistentVolumes().Get(t.Context(), pv.Name, metav1.GetOptions{})
	must.OK(t, err)
	if pv.Spec.AccessModes[0] != corev1.ReadWriteOnce {
		t.Errorf("the modes are %v", pv.Spec.AccessModes)
	}
}

// addBound makes a volume and its PV, which edit may change first.
func addBound(t *testing.T, s clustertest.Server, edit func(*corev1.PersistentVolume)) *corev1.PersistentVolume {
	r := catalog.Record{Name: "pvc-1"}
	must.OK(t, s.Catalog.Create(t.Context(), r, catalog.Root{UID: -1, GID: -1, Mode: 0o777}))
	pv := pvs.New(r, s.Self, s.Self.Fixed)
	pv.Status.Phase = corev1.VolumeBound
	edit(pv)
	s.AddPV(t, pv)
	return pv
}

func TestAVolumeThatHadAPVOutlivesIt(t *testing.T) {
	s := clustertest.New(t)
	pv := addBound(t, s, func(*corev1.PersistentVolume) {})
	auditOnce(t, s)
	must.OK(t, s.Cluster.Client.CoreV1().PersistentVolumes().Delete(t.Context(), pv.Name, metav1.DeleteOptions{}))
	must.OK(t, s.Cluster.Informers.Core().V1().PersistentVolumes().Informer().GetStore().Delete(pv))
	auditOnce(t, s)
	if v, _ := s.Catalog.Get(pv.Name); !v.Served || !v.Published {
		t.Errorf("the volume is %+v", v)
	}
}

func TestTheLoserOfARaceForAClaimRemovesItsVolume(t *testing.T) {
	s := clustertest.New(t)
	addBound(t, s, func(pv *corev1.PersistentVolume) {
		pv.Annotations[names.Identity], pv.Spec.NFS.Server = "another disk", "winner.invalid"
	})
	auditOnce(t, s)
	if s.Catalog.Len() != 0 || len(s.Events) != 0 {
		t.Errorf("there are %d volumes and %d events", s.Catalog.Len(), len(s.Events))
	}
}

func TestAPVThatCannotBeMountedIsToldWhy(t *testing.T) {
	for want, edit := range map[string]func(*corev1.PersistentVolume){
		"":                       func(*corev1.PersistentVolume) {},
		"--server-hostname old,": func(pv *corev1.PersistentVolume) { pv.Spec.NFS.Server = "old" },
		"nestfs migrate --apply": func(pv *corev1.PersistentVolume) { pv.Spec.MountOptions = []string{"vers=4.0"} },
		"Set --nfs4=true":        func(pv *corev1.PersistentVolume) { pv.Spec.MountOptions = []string{"vers=4.2"} },
	} {
		s := clustertest.New(t)
		addBound(t, s, edit)
		auditOnce(t, s)
		got := ""
		for len(s.Events) > 0 {
			got += <-s.Events
		}
		if !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("got the events %q, want %q", got, want)
		}
	}
}
