//go:build linux

package provisioner

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nestfs/nestfs/provisioner/internal/catalog"
)

// runExpander grows volumes, which nothing in Kubernetes does for us.
func (p *Provisioner) runExpander(ctx context.Context) {
	reconcile(ctx, p, p.informers.Core().V1().PersistentVolumeClaims().Informer(), func(claim *corev1.PersistentVolumeClaim) string {
		if !wantsMore(claim) {
			return ""
		}
		return claim.Namespace + "/" + claim.Name
	}, p.expand)
}

func wantsMore(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Status.Phase == corev1.ClaimBound && claim.Spec.Resources.Requests.Storage().Cmp(*claim.Status.Capacity.Storage()) > 0
}

// expand changes the volume, the PV and the claim, in that order. Until the
// last has changed the claim still wants more, so a crash only repeats steps.
func (p *Provisioner) expand(ctx context.Context, key string) error {
	namespace, name, _ := strings.Cut(key, "/")
	claim, err := p.claims.PersistentVolumeClaims(namespace).Get(name)
	if err != nil || !wantsMore(claim) {
		return nil
	}
	v, _ := p.catalog.Get(claim.Spec.VolumeName)
	if !v.Served {
		return nil
	}
	size, err := requestedSize(claim)
	if err == nil && size > v.Size {
		err = p.catalog.Update(ctx, v.Name, func(r *catalog.Record) { r.Size = max(r.Size, size) })
		p.warnIfOvercommitted(claim)
	}
	if err == nil {
		err = p.publishSize(ctx, claim, v.Block, quantity(max(size, v.Size)).String())
	}
	if apierrors.IsForbidden(err) {
		p.events.warn(claim, "VolumeResizeFailed", "The volume has grown, but the claim cannot show it. "+
			"Allow the server to patch persistentvolumes and persistentvolumeclaims/status.")
		return nil
	} else if err != nil && !apierrors.IsConflict(err) {
		p.events.warn(claim, "VolumeResizeFailed", err.Error())
	}
	return err
}

func (p *Provisioner) publishSize(ctx context.Context, claim *corev1.PersistentVolumeClaim, block bool, size string) error {
	pv, err := p.volumes.Get(claim.Spec.VolumeName)
	if err != nil {
		return err
	}
	if pv.Spec.Capacity.Storage().String() != size {
		patch := fmt.Appendf(nil, `{"spec":{"capacity":{"storage":%q}}}`, size)
		if _, err := p.client.CoreV1().PersistentVolumes().Patch(ctx, pv.Name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
			return err
		}
	}
	status, message := fmt.Sprintf(`{"capacity":{"storage":%q}}`, size), "The volume has grown to "+size
	if block {
		// Kubelet has the agent grow the device, and then writes the capacity itself.
		const pending = corev1.PersistentVolumeClaimFileSystemResizePending
		if slices.ContainsFunc(claim.Status.Conditions, func(c corev1.PersistentVolumeClaimCondition) bool { return c.Type == pending }) {
			return nil
		}
		message += "; the device follows when a pod has it"
		status = fmt.Sprintf(`{"conditions":[{"type":%q,"status":"True","lastTransitionTime":%q,"message":%q}]}`,
			pending, time.Now().UTC().Format(time.RFC3339), message)
	}
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"status":%s}`, claim.ResourceVersion, status)
	_, err = p.client.CoreV1().PersistentVolumeClaims(claim.Namespace).Patch(ctx, claim.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	if err == nil {
		p.events.Event(claim, corev1.EventTypeNormal, "VolumeResizeSuccessful", message)
	}
	return err
}
