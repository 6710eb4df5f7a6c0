package ganesha

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// HasImage reports whether a pod runs the Ganesha provisioner's image.
func HasImage(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
		return strings.Contains(c.Image, "/nfs-provisioner")
	})
}

// ProvisionerFlag returns what a container's command line gives as -provisioner.
func ProvisionerFlag(c *corev1.Container) (name string, found bool) {
	line := strings.Join(slices.Concat(c.Command, c.Args), " ")
	words := strings.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '=' })
	i := slices.IndexFunc(words, func(word string) bool { return word == "-provisioner" || word == "--provisioner" })
	if i < 0 || i+1 == len(words) {
		return "", false
	}
	return words[i+1], true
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
