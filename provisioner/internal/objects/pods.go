package objects

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// MayHaveMounts reports whether a pod is on a node, and has not come to rest there.
func MayHaveMounts(pod *corev1.Pod) bool {
	ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	return pod.Spec.NodeName != "" && (!ended || pod.DeletionTimestamp != nil)
}

// Claims returns the claims that a pod may have mounted, as namespace/name.
func Claims(pod *corev1.Pod) []string {
	if !MayHaveMounts(pod) {
		return nil
	}
	var claims []string
	for _, v := range pod.Spec.Volumes {
		if name := ClaimName(pod, &v); name != "" {
			claims = append(claims, pod.Namespace+"/"+name)
		}
	}
	return claims
}

// ClaimName returns the claim behind a volume of a pod, or "".
func ClaimName(pod *corev1.Pod, v *corev1.Volume) string {
	switch {
	case v.PersistentVolumeClaim != nil:
		return v.PersistentVolumeClaim.ClaimName
	case v.Ephemeral != nil:
		return pod.Name + "-" + v.Name
	}
	return ""
}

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
