//go:build linux

package consumers

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/nestfs/nestfs/provisioner/internal/catalog"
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
