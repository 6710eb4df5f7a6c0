package inventory

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/nestfs/nestfs/provisioner/internal/names"
)

func podWith(name, image string, labels map[string]string, args ...string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, Labels: labels},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Image: image, Args: args}}},
	}
}

func TestServersAreFoundByTheirLabelOrByOurImageInGaneshasPod(t *testing.T) {
	client := fake.NewClientset(
		podWith("chart", "renamed", map[string]string{names.Role: names.RoleServer}),
		podWith("swapped", "nestfs:dev", nil, "-provisioner=a/b"),
		podWith("ganesha", "sig-storage/nfs-provisioner", nil, "-provisioner=a/c"),
		podWith("agent", "nestfs:dev", nil, "node"),
	)
	got, err := FindServers(t.Context(), client, "")
	if want := []string{"ns/chart", "ns/swapped"}; err != nil || !slices.Equal(got, want) {
		t.Fatalf("got %v and %v, want %v", got, err, want)
	}
}

func TestAClaimOfAHandWrittenPVIsFoundWithItsSubdirectory(t *testing.T) {
	labels := map[string]string{"app": "files"}
	client := fake.NewClientset(
		podWith("server", "nestfs:dev", labels),
		&corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "files"},
			Spec:       corev1.ServiceSpec{ClusterIP: "10.0.0.1", Selector: labels},
		},
		&corev1.PersistentVolume{
			ObjectMeta: metav1.ObjectMeta{Name: "by-hand"},
			Spec: corev1.PersistentVolumeSpec{PersistentVolumeSource: corev1.PersistentVolumeSource{
				NFS: &corev1.NFSVolumeSource{Server: "10.0.0.1", Path: "/export/pvc-1/team/a/"},
			}},
		},
		&corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "data"},
			Spec:       corev1.PersistentVolumeClaimSpec{VolumeName: "by-hand"},
			Status:     corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound},
		},
	)
	got, err := FindClaim(t.Context(), client, "team", "data")
	if want := (FoundClaim{"ns/server", "pvc-1", "team/a"}); err != nil || got != want {
		t.Fatalf("got %+v and %v, want %+v", got, err, want)
	}
}
