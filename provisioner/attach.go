//go:build linux

package provisioner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nestfs/nestfs/provisioner/internal/catalog"
	"github.com/nestfs/nestfs/provisioner/internal/names"
)

// runAttacher gives each VolumeAttachment of a Block volume an export of its
// own. A node is cut off when its attachment goes, before the next is let in.
func (p *Provisioner) runAttacher(ctx context.Context) {
	var attached []string // their attachments may have gone while we were down
	for _, v := range p.catalog.List() {
		if len(v.Attachments) > 0 {
			attached = append(attached, v.Name)
		}
	}
	reconcile(ctx, p, p.informers.Storage().V1().VolumeAttachments().Informer(), attachedVolume, p.attach, attached...)
}

func attachedVolume(va *storagev1.VolumeAttachment) string {
	if name := va.Spec.Source.PersistentVolumeName; name != nil && va.Spec.Attacher == names.Driver {
		return *name
	}
	return ""
}

func (p *Provisioner) attach(ctx context.Context, name string) error {
	all, err := p.informers.Storage().V1().VolumeAttachments().Lister().List(labels.Everything())
	if err != nil {
		return err
	}
	asked := slices.DeleteFunc(all, func(va *storagev1.VolumeAttachment) bool {
		return attachedVolume(va) != name || va.DeletionTimestamp != nil
	})
	v, _ := p.catalog.Get(name)
	if !v.Served || !v.Block {
		pv, err := p.volumes.Get(name)
		if err != nil || !p.answersFor(ctx, pv) {
			return nil
		}
		return p.report(ctx, asked, errors.New(whyMissing(pv, p.catalog.Identity())))
	}
	// Whoever has the volume keeps it.
	rank := func(va *storagev1.VolumeAttachment) int {
		if slices.ContainsFunc(v.Attachments, func(a catalog.Attachment) bool { return a.ID == string(va.UID) }) {
			return 0
		}
		return 1
	}
	slices.SortFunc(asked, func(a, b *storagev1.VolumeAttachment) int {
		return cmp.Or(rank(a)-rank(b), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	allows := func(mode corev1.PersistentVolumeAccessMode) bool { return slices.Contains(v.AccessModes, string(mode)) }
	var wanted []catalog.Attachment
	var granted, refused []*storagev1.VolumeAttachment
	for _, va := range asked {
		a := catalog.Attachment{ID: string(va.UID), Node: va.Spec.NodeName}
		hasWriter := slices.ContainsFunc(wanted, func(other catalog.Attachment) bool { return !other.ReadOnly })
		mayWrite := allows(corev1.ReadWriteMany) || !hasWriter && (allows(corev1.ReadWriteOnce) || allows(corev1.ReadWriteOncePod))
		wasReadOnly := slices.Contains(v.Attachments, catalog.Attachment{ID: a.ID, Node: a.Node, ReadOnly: true})
		// An attachment never changes, so a writer waits for its turn rather than get a read-only one.
		mayOnlyRead := allows(corev1.ReadOnlyMany) && (wasReadOnly || !hasWriter || p.onlyReads(a.Node, v.Claim))
		if a.ReadOnly = !mayWrite || wasReadOnly; a.ReadOnly && !mayOnlyRead {
			refused = append(refused, va)
			continue
		}
		wanted, granted = append(wanted, a), append(granted, va)
	}
	failed := p.catalog.SetAttachments(ctx, name, wanted)
	err = errors.Join(failed, p.report(ctx, granted, failed))
	if len(refused) > 0 && len(wanted) > 0 {
		err = errors.Join(err, p.report(ctx, refused, fmt.Errorf("the volume is ReadWriteOnce, and node %s has it; stop the pod there first", wanted[0].Node)))
	}
	return err
}

// report marks attachments as attached, or gives them the cause of failure,
// which Kubernetes puts in their pods' events.
func (p *Provisioner) report(ctx context.Context, attachments []*storagev1.VolumeAttachment, failure error) (err error) {
	for _, va := range attachments {
		var patch struct {
			Metadata struct {
				UID types.UID `json:"uid"`
			} `json:"metadata"`
			Status struct {
				Attached bool                   `json:"attached,omitempty"`
				Metadata map[string]string      `json:"attachmentMetadata,omitempty"`
				Error    *storagev1.VolumeError `json:"attachError"`
			} `json:"status"`
		}
		patch.Metadata.UID = va.UID // a successor has the same name
		switch old := va.Status.AttachError; {
		case va.Status.Attached, failure != nil && old != nil && old.Message == failure.Error():
			continue
		case failure != nil:
			patch.Status.Error = &storagev1.VolumeError{Time: metav1.Now(), Message: failure.Error()}
		default:
			patch.Status.Attached = true
			patch.Status.Metadata = map[string]string{names.PublishPath: catalog.AttachmentPath(attachedVolume(va), string(va.UID))}
		}
		data, patchErr := json.Marshal(patch)
		if patchErr == nil {
			_, patchErr = p.client.StorageV1().VolumeAttachments().Patch(ctx, va.Name, types.MergePatchType, data, metav1.PatchOptions{}, "status")
		}
		err = errors.Join(err, patchErr)
	}
	return err
}
