//go:build linux

package fsgroup

import (
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nestfs/nestfs/provisioner/internal/catalog"
	"github.com/nestfs/nestfs/provisioner/internal/clustertest"
	"github.com/nestfs/nestfs/test/must"
)

func TestWhoMayWrite(t *testing.T) {
	user5 := &corev1.SecurityContext{RunAsUser: new(int64(5))}
	for name, c := range map[string]struct {
		container *corev1.SecurityContext
		file      catalog.Entry
		want      bool
	}{
		"anyone, if all may":             {user5, catalog.Entry{Mode: 0o666}, true},
		"not a stranger":                 {user5, catalog.Entry{Mode: 0o775}, false},
		"the fsGroup":                    {user5, catalog.Entry{GID: 6, Mode: 0o770}, true},
		"not the fsGroup, if it may not": {user5, catalog.Entry{GID: 6, Mode: 0o757}, false},
		"the owner":                      {user5, catalog.Entry{UID: 5, Mode: 0o700}, true},
		"whoever the image says":         {nil, catalog.Entry{Mode: 0o700}, true},
		"not one who cannot be root":     {&corev1.SecurityContext{RunAsNonRoot: new(true)}, catalog.Entry{}, false},
	} {
		if got := mayWrite(&corev1.PodSecurityContext{FSGroup: new(int64(6))}, c.container, c.file); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestAPodIsWarnedOnlyOfAPlainVolumeThatItMeansToWriteAndCannot(t *testing.T) {
	for name, c := range map[string]struct {
		mode                  uint32
		csi, readOnly, warned bool
	}{
		"closed":                  {mode: 0o755, warned: true},
		"open to all":             {mode: 0o777},
		"mounted by the agent":    {mode: 0o755, csi: true},
		"mounted only to be read": {mode: 0o755, readOnly: true},
	} {
		s := clustertest.New(t, &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "data"},
			Spec:       corev1.PersistentVolumeClaimSpec{VolumeName: "pvc-1"},
		})
		root := catalog.Root{UID: -1, GID: -1, Mode: c.mode}
		must.OK(t, s.Catalog.Create(t.Context(), catalog.Record{Name: "pvc-1", CSI: c.csi}, root))
		stranger := new(int64(os.Getuid() + os.Getgid() + 1))
		use := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}
		checker{s.Cluster, s.Catalog}.check(&corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ns"},
			Spec: corev1.PodSpec{
				SecurityContext: &corev1.PodSecurityContext{RunAsUser: stranger, FSGroup: stranger},
				Volumes:         []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: use}}},
				Containers:      []corev1.Container{{VolumeMounts: []corev1.VolumeMount{{ReadOnly: c.readOnly}}}},
			},
		})
		if warned := len(s.Events) > 0; warned != c.warned {
			t.Errorf("%s: warned is %t", name, warned)
		}
	}
}
