//go:build linux

package provisioner

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nestfs/nestfs/provisioner/internal/names"
	"github.com/nestfs/nestfs/provisioner/internal/objects"
)

// Kubernetes hands a claim over once it has found no PV to bind it to, but only
// twenty claims a second. So when it has said nothing for handOverPatience, and
// there is still no such PV, we start without being told.
const (
	handOverPatience = time.Second
	// seenAt is on a claim that was not handed over, and only in our cache.
	seenAt = "nestfs.io/seen-at"
)

// markHeadStart makes the library offer us a claim that is of our class.
func (p *Provisioner) markHeadStart(claim *corev1.PersistentVolumeClaim) {
	name := claim.Spec.StorageClassName
	if !p.synced.Load() || name == nil || claim.Spec.VolumeName != "" || objects.Provisioner(claim) != "" {
		return
	}
	class, err := p.classes.Get(*name)
	if err == nil && class.Provisioner == p.config.Name && class.VolumeBindingMode != nil && *class.VolumeBindingMode == storagev1.VolumeBindingImmediate {
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, names.StorageProvisioner, p.config.Name)
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, seenAt, time.Now().Format(time.RFC3339Nano))
	}
}

// due reports whether it is time to serve a claim. If the claim changes while
// it waits, the answer is no, and the change brings the claim round again.
func (p *Provisioner) due(ctx context.Context, claim *corev1.PersistentVolumeClaim) bool {
	seen, err := time.Parse(time.RFC3339Nano, claim.Annotations[seenAt])
	if err != nil {
		return true
	}
	for time.Since(seen) < handOverPatience {
		now, err := p.claims.PersistentVolumeClaims(claim.Namespace).Get(claim.Name)
		if err != nil || now.ResourceVersion != claim.ResourceVersion || !sleep(ctx, 5*time.Millisecond) {
			return false
		}
	}
	volumes, _ := p.volumes.List(labels.Everything()) // a cache cannot fail
	return !slices.ContainsFunc(volumes, func(pv *corev1.PersistentVolume) bool {
		if ref := pv.Spec.ClaimRef; ref != nil {
			return ref.Namespace == claim.Namespace && ref.Name == claim.Name
		}
		return claim.Spec.StorageClassName != nil && pv.Spec.StorageClassName == *claim.Spec.StorageClassName
	})
}
