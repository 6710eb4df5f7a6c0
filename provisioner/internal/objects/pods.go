package objects

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Key returns namespace/name.
func Key(object metav1.Object) string { return object.GetNamespace() + "/" + object.GetName() }

// Consumers returns the pods that use any of some PVs.
func Consumers(pods []corev1.Pod, volumes []corev1.PersistentVolume) []corev1.Pod {
	bound := map[string]bool{}
	for i := range volumes {
		bound[BoundClaim(&volumes[i])] = true
	}
	return slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool {
		return !slices.ContainsFunc(Claims(&pod), func(claim string) bool { return bound[claim] })
	})
}

// HasGaneshaImage reports whether a pod runs the Ganesha provisioner's image.
func HasGaneshaImage(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
		return strings.Contains(c.Image, "/nfs-provisioner")
	})
}

// ProvisionerIn returns what a pod's command line gives as -provisioner, or "", and the container that has it.
func ProvisionerIn(pod *corev1.Pod) (string, *corev1.Container) {
	for _, c := range pod.Spec.Containers {
		if name, found := ProvisionerFlag(&c); found {
			return name, &c
		}
	}
	return "", nil
}
