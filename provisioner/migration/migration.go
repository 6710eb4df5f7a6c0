// Package migration says what must be done before nestfs replaces the Ganesha
// provisioner, and rewrites the PVs whose options nestfs cannot serve.
package migration

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/nestfs/nestfs/provisioner/internal/ganesha"
	"github.com/nestfs/nestfs/provisioner/internal/kubeapi"
	"github.com/nestfs/nestfs/provisioner/internal/mountopt"
	"github.com/nestfs/nestfs/provisioner/internal/names"
	"github.com/nestfs/nestfs/provisioner/internal/objects"
)

// A Plan is what replacing the Ganesha provisioner takes.
type Plan struct {
	Provisioners []string `json:"provisioners"`
	Volumes      int      `json:"volumes"`
	// OtherVolumes are the PVs that mount the old server, and that it did not make.
	OtherVolumes []string `json:"otherVolumes"`
	// UnsurePaths are the mounts outside the provisioner's volumes, as "PV or pod: path".
	UnsurePaths []string `json:"unsurePaths"`
	// Ephemeral are the old server's pods whose data goes when they are replaced.
	Ephemeral []string `json:"ephemeral"`
	// Pods must be stopped first: their handles are the old server's.
	Pods []string `json:"pods"`
	// Rewrites are for the PVs that ask for NFSv4.0.
	Rewrites []Rewrite `json:"rewrites"`
	// Classes ask for NFSv4.0. They can stay, as their new PVs get version 3.
	Classes []string `json:"classes"`
}

// A Rewrite is a PV's mount options, before and after.
type Rewrite struct {
	Volume string   `json:"volume"`
	From   []string `json:"from"`
	To     []string `json:"to"`

	annotated bool
	version   string
}

// Inspect plans for the volumes of one provisioner, or if that is empty,
// for all that the Ganesha provisioner made.
func Inspect(ctx context.Context, client kubernetes.Interface, provisioner string) (*Plan, error) {
	volumes, err := client.CoreV1().PersistentVolumes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	pods, err := client.CoreV1().Pods("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	classes, err := client.StorageV1().StorageClasses().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	services, err := client.CoreV1().Services("").List(ctx, metav1.ListOptions{})
	if err != nil && !apierrors.IsForbidden(err) { // the PVs give the main addresses
		return nil, err
	}
	return oldCluster{volumes.Items, pods.Items, classes.Items, services.Items}.plan(provisioner), nil
}

// An oldCluster is all that a migration is planned from.
type oldCluster struct {
	volumes  []corev1.PersistentVolume
	pods     []corev1.Pod
	classes  []storagev1.StorageClass
	services []corev1.Service
}

func (c oldCluster) plan(provisioner string) *Plan {
	provisioned := slices.DeleteFunc(slices.Clone(c.volumes), func(pv corev1.PersistentVolume) bool {
		if provisioner != "" {
			return pv.Spec.NFS == nil || pv.Annotations[names.ProvisionedBy] != provisioner
		}
		return pv.Spec.NFS == nil || pv.Annotations[names.Identity] == "" || pv.Annotations[names.Server] != ""
	})
	p := &Plan{
		Provisioners: []string{}, Volumes: len(provisioned), OtherVolumes: []string{}, UnsurePaths: []string{},
		Ephemeral: []string{}, Pods: []string{}, Rewrites: []Rewrite{}, Classes: []string{},
	}
	for _, pv := range provisioned {
		p.Provisioners = appendNew(p.Provisioners, pv.Annotations[names.ProvisionedBy])
	}
	servers := c.servers(provisioner, p.Provisioners)
	for _, pod := range servers {
		name, _ := ganesha.ProvisionerIn(&pod)
		p.Provisioners = appendNew(p.Provisioners, name)
		if losesData(&pod) {
			p.Ephemeral = append(p.Ephemeral, objects.Key(&pod))
		}
	}
	c.addMounts(p, provisioned, addressesOf(servers, provisioned, c.services))
	for _, class := range c.classes {
		asks := mountopt.AsksUnservedV4(mountopt.AsTyped(class.MountOptions...), true)
		if asks && (class.Provisioner == provisioner || slices.Contains(p.Provisioners, class.Provisioner)) {
			p.Classes = append(p.Classes, class.Name)
		}
	}
	return p
}

// addMounts adds the PVs and the pods that mount the old servers, whoever wrote them.
func (c oldCluster) addMounts(p *Plan, provisioned []corev1.PersistentVolume, old addresses) {
	mounted := slices.Clone(provisioned)
	for _, pv := range c.volumes {
		isIt := func(other corev1.PersistentVolume) bool { return other.Name == pv.Name }
		if server, path := mountOf(&pv); old.has(server) && !slices.ContainsFunc(provisioned, isIt) {
			mounted = append(mounted, pv)
			p.OtherVolumes = append(p.OtherVolumes, pv.Name)
			p.addPathIfUnsure(pv.Name, path)
		}
	}
	for _, pv := range mounted {
		p.addRewrite(&pv)
	}
	for _, pod := range objects.Consumers(c.pods, mounted) {
		p.Pods = append(p.Pods, objects.Key(&pod))
	}
	for _, pod := range c.pods {
		for _, v := range pod.Spec.Volumes {
			if v.NFS == nil || !old.has(v.NFS.Server) || !objects.MayHaveMounts(&pod) {
				continue
			}
			p.addPathIfUnsure(objects.Key(&pod), v.NFS.Path)
			p.Pods = appendNew(p.Pods, objects.Key(&pod))
		}
	}
}

func appendNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

func (p *Plan) addPathIfUnsure(user, mounted string) {
	if !strings.HasPrefix(path.Clean("/"+mounted), ganesha.ExportRoot+"/pvc-") {
		p.UnsurePaths = append(p.UnsurePaths, user+": "+mounted)
	}
}

func (p *Plan) addRewrite(pv *corev1.PersistentVolume) {
	from := objects.MountOptions(pv)
	if !mountopt.AsksUnservedV4(from, true) {
		return
	}
	rest, _ := mountopt.WithoutV4(from)
	_, annotated := pv.Annotations[names.MountOptions]
	// The port of version 4 is no guide to where MOUNT is, so the port mapper is asked.
	to := mountopt.Merge([]string{"vers=3"}, rest)
	p.Rewrites = append(p.Rewrites, Rewrite{
		Volume: pv.Name, From: from, To: to, annotated: annotated, version: pv.ResourceVersion,
	})
}

// Apply rewrites the PVs' options. Ganesha serves version 3 too, so it is safe
// before the swap, and it can be repeated.
func (p *Plan) Apply(ctx context.Context, client kubernetes.Interface) error {
	volumes := client.CoreV1().PersistentVolumes()
	for _, r := range p.Rewrites {
		metadata := kubeapi.Fields{"resourceVersion": r.version}
		change := kubeapi.Fields{"metadata": metadata}
		if r.annotated {
			metadata["annotations"] = kubeapi.Fields{names.MountOptions: strings.Join(r.To, ",")}
		} else {
			change["spec"] = kubeapi.Fields{"mountOptions": r.To}
		}
		if _, err := kubeapi.Patch(ctx, volumes, r.Volume, change); err != nil {
			return fmt.Errorf("rewrite the options of %s: %w; run this again, with a kubeconfig that may patch PVs",
				r.Volume, err)
		}
	}
	return nil
}
