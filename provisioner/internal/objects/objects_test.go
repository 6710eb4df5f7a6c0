package objects

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nestfs/nestfs/provisioner/internal/names"
)

func TestWhereAPVLeads(t *testing.T) {
	nfs := func(server, path string) corev1.PersistentVolumeSource {
		return corev1.PersistentVolumeSource{NFS: &corev1.NFSVolumeSource{Server: server, Path: path}}
	}
	csi := func(driver string) corev1.PersistentVolumeSource {
		return corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{
			Driver: driver, VolumeHandle: "pvc-1", VolumeAttributes: map[string]string{names.AttributeServer: "host"},
		}}
	}
	for want, source := range map[[3]string]corev1.PersistentVolumeSource{
		{"fd00::1", "pvc-1", "a/b"}: nfs("[fd00::1]", "/export/pvc-1/a/b/"),
		{"host", "", ""}:            nfs("host", "/exports/pvc-1"),
		{"host", "pvc-1", ""}:       csi(names.BlockDriver),
		{}:                          csi("another.example"),
	} {
		pv := &corev1.PersistentVolume{Spec: corev1.PersistentVolumeSpec{PersistentVolumeSource: source}}
		volume, subdirectory := Path(pv)
		if got := [3]string{Address(pv), volume, subdirectory}; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAClaimsNameNeedsItsNamespace(t *testing.T) {
	for key, want := range map[string]bool{"ns/da.ta": true, "data": false, "ns/": false, "ns/a/b": false} {
		if _, _, got := ParseClaimName(key); got != want {
			t.Errorf("%s: got %t", key, got)
		}
	}
}

func TestAPodHasItsClaimsFromItsPlacingUntilItIsAtRest(t *testing.T) {
	both := []string{"ns/data", "ns/db-scratch"}
	for name, c := range map[string]struct {
		node    string
		phase   corev1.PodPhase
		deleted *metav1.Time
		want    []string
	}{
		"it has no node":              {"", corev1.PodPending, nil, nil},
		"it is starting":              {"worker", corev1.PodPending, nil, both},
		"it has ended":                {"worker", corev1.PodSucceeded, nil, nil},
		"it has ended, and cannot go": {"worker", corev1.PodFailed, &metav1.Time{}, both},
	} {
		use := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}
		got := Claims(&corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "db", DeletionTimestamp: c.deleted},
			Spec: corev1.PodSpec{NodeName: c.node, Volumes: []corev1.Volume{
				{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: use}},
				{Name: "scratch", VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}}},
				{Name: "config"},
			}},
			Status: corev1.PodStatus{Phase: c.phase},
		})
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q", name, got)
		}
	}
}
