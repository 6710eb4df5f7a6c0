package migration

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nestfs/nestfs/provisioner/internal/ganesha"
	"github.com/nestfs/nestfs/provisioner/internal/names"
)

// nfsDriver is csi-driver-nfs, whose PVs name a server and a share.
const nfsDriver = "nfs.csi.k8s.io"

// addresses are the names and numbers by which a mount can reach some servers.
type addresses struct {
	exact    map[string]bool
	services []string // as name.namespace
}

// addressesOf starts from the servers' pods and PVs, and adds the Services that lead to either.
func addressesOf(servers []corev1.Pod, volumes []corev1.PersistentVolume, services []corev1.Service) addresses {
	a := addresses{exact: map[string]bool{}}
	for _, pv := range volumes {
		a.add(pv.Spec.NFS.Server)
	}
	for _, pod := range servers {
		a.add(pod.Status.PodIP)
	}
	for _, s := range services {
		selects := func(pod corev1.Pod) bool {
			return pod.Namespace == s.Namespace && len(s.Spec.Selector) > 0 &&
				labels.SelectorFromSet(s.Spec.Selector).Matches(labels.Set(pod.Labels))
		}
		if !a.has(s.Spec.ClusterIP) && !slices.ContainsFunc(servers, selects) {
			continue
		}
		a.services = append(a.services, s.Name+"."+s.Namespace)
		a.add(slices.Concat([]string{s.Spec.ClusterIP}, s.Spec.ClusterIPs, s.Spec.ExternalIPs)...)
		for _, ingress := range s.Status.LoadBalancer.Ingress {
			a.add(ingress.IP, ingress.Hostname)
		}
	}
	return a
}

func plainHost(host string) string { return strings.ToLower(strings.Trim(host, "[].")) }

func (a addresses) add(hosts ...string) {
	for _, host := range hosts {
		if host != "" && host != corev1.ClusterIPNone {
			a.exact[plainHost(host)] = true
		}
	}
}

func (a addresses) has(host string) bool {
	host = plainHost(host)
	return a.exact[host] || slices.ContainsFunc(a.services, func(service string) bool {
		return host == service || strings.Contains("."+host+".", "."+service+".svc.")
	})
}

// mountOf returns the NFS server and path of a PV that no provisioner of our kind made.
func mountOf(pv *corev1.PersistentVolume) (server, export string) {
	switch {
	case pv.Annotations[names.Identity] != "" && pv.Annotations[names.ProvisionedBy] != "":
	case pv.Spec.NFS != nil:
		return pv.Spec.NFS.Server, pv.Spec.NFS.Path
	case pv.Spec.CSI != nil && pv.Spec.CSI.Driver == nfsDriver:
		return pv.Spec.CSI.VolumeAttributes["server"], pv.Spec.CSI.VolumeAttributes["share"]
	}
	return "", ""
}

// servers returns the pods of the provisioner that was asked for, and of those that have volumes.
func (c oldCluster) servers(asked string, withVolumes []string) []corev1.Pod {
	return slices.DeleteFunc(slices.Clone(c.pods), func(pod corev1.Pod) bool {
		name, _ := ganesha.ProvisionerIn(&pod)
		isOld := name == asked || slices.Contains(withVolumes, name) || asked == "" && ganesha.HasImage(&pod)
		return name == "" || !isOld
	})
}

// losesData reports whether a server's pod keeps its volumes on storage that ends with the pod.
func losesData(pod *corev1.Pod) bool {
	_, server := ganesha.ProvisionerIn(pod)
	return !slices.ContainsFunc(server.VolumeMounts, func(m corev1.VolumeMount) bool {
		lasts := func(v corev1.Volume) bool { return v.Name == m.Name && v.EmptyDir == nil && v.Ephemeral == nil }
		return path.Clean(m.MountPath) == ganesha.ExportRoot && slices.ContainsFunc(pod.Spec.Volumes, lasts)
	})
}
