package ganesha

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestAProvisionersNameIsFoundHoweverItsFlagIsSpelt(t *testing.T) {
	for line, want := range map[string]string{
		"-provisioner=a/b": "a/b", "--provisioner a/b": "a/b", "-provisioner": "", "-provisioner-id=a/b": "",
	} {
		pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{
			{Name: "sidecar"}, {Name: "server", Command: []string{"run"}, Args: strings.Fields(line)},
		}}}
		if got, in := ProvisionerIn(pod); got != want || want != "" && in.Name != "server" {
			t.Errorf("%s: got %q in %v", line, got, in)
		}
	}
}
