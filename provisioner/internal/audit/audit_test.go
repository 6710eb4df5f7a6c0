//go:build linux

package audit

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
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
