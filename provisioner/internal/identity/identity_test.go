package identity

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/nestfs/nestfs/provisioner/internal/names"
)

func behind(clusterIP string) *Server {
	return &Server{
		Provisioner: "ours", Disk: "disk", Service: "nestfs", Namespace: "ns",
		Fixed: Endpoint{NFSPort: 1, MountPort: 2},
		Client: fake.NewClientset(&corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "nestfs"},
			Spec:       corev1.ServiceSpec{ClusterIP: clusterIP, Ports: []corev1.ServicePort{{Name: "nfs", Port: 3}}},
		}),
	}
}

func TestAServiceGivesTheAddressAndThePortsThatItNames(t *testing.T) {
	s := behind("10.0.0.1")
	got, err := s.Locate(t.Context())
	if want := (Endpoint{"10.0.0.1", 3, 2}); err != nil || got != want || s.KnownHost() != want.Host {
		t.Errorf("got %v and %v, want %v", got, err, want)
	}
	s.Fixed.Host = "server.invalid"
	if got, err := s.Locate(t.Context()); err != nil || got != s.Fixed {
		t.Errorf("with a host of its own, got %v and %v", got, err)
	}
	if _, err := behind(corev1.ClusterIPNone).Locate(t.Context()); !strings.Contains(fmt.Sprint(err), "headless") {
		t.Errorf("a headless Service gave %v", err)
	}
}

func TestAPVIsOursByItsDiskOrItsAddress(t *testing.T) {
	s := behind("10.0.0.1")
	for _, c := range []struct {
		provisioner, disk, address string
		want                       bool
	}{
		{"ours", "disk", "10.0.0.2", true},
		{"ours", "lost", "10.0.0.1", true},
		{"ours", "a peer's", "10.0.0.2", false},
		{"theirs", "disk", "10.0.0.1", false},
	} {
		var pv corev1.PersistentVolume
		pv.Annotations = map[string]string{names.ProvisionedBy: c.provisioner, names.Identity: c.disk}
		pv.Spec.NFS = &corev1.NFSVolumeSource{Server: c.address}
		if got := s.Owns(t.Context(), &pv); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}
