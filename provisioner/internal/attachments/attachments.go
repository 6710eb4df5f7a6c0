//go:build linux

// Package attachments gives each VolumeAttachment of a Block volume an export of its
// own. A node is cut off when its attachment goes, before the next is let in.
package attachments

import (
	"context"
	"errors"
	"fmt"
	"slices"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagelisters "k8s.io/client-go/listers/storage/v1"

	"github.com/nestfs/nestfs/provisioner/internal/catalog"
	"github.com/nestfs/nestfs/provisioner/internal/consumers"
	"github.com/nestfs/nestfs/provisioner/internal/identity"
	"github.com/nestfs/nestfs/provisioner/internal/kubeapi"
	"github.com/nestfs/nestfs/provisioner/internal/names"
)

type attacher struct {
	cluster     *kubeapi.Cluster
	catalog     *catalog.Catalog
	self        *identity.Server
	consumers   *consumers.Watch
	attachments storagelisters.VolumeAttachmentLister
}

// Run serves VolumeAttachments until ctx ends.
func Run(
	ctx context.Context, c *kubeapi.Cluster, volumes *catalog.Catalog, self *identity.Server, pods *consumers.Watch,
) {
	var attached []string
	for _, v := range volumes.List() {
		if len(v.Attachments) > 0 {
			attached = append(attached, v.Name)
		}
	}
	attachments := c.Informers.Storage().V1().VolumeAttachments()
	a := &attacher{cluster: c, catalog: volumes, self: self, consumers: pods, attachments: attachments.Lister()}
	kubeapi.Reconciler[*storagev1.VolumeAttachment]{
		Informer: attachments.Informer(),
		KeyOf:    attachedVolume,
		Step:     a.attach,
		Initial:  attached,
	}.Run(ctx, c)
}

func attachedVolume(va *storagev1.VolumeAttachment) string {
	if name := va.Spec.Source.PersistentVolumeName; name != nil && va.Spec.Attacher == names.BlockDriver {
		return *name
	}
	return ""
}

func (a *attacher) attach(ctx context.Context, name string) error {
	asked := slices.DeleteFunc(kubeapi.List(a.attachments.List), func(va *storagev1.VolumeAttachment) bool {
		return attachedVolume(va) != name || va.DeletionTimestamp != nil
	})
	v, _ := a.catalog.Get(name)
	if !v.Served || !v.Block {
		pv, err := a.cluster.Volumes.Get(name)
		if err != nil || !a.self.Owns(ctx, pv) {
			return nil
		}
		return a.report(ctx, asked, errors.New(a.self.WhyMissing(pv)))
	}
	plan := planAttachments(v.Record, asked, func(node string) bool { return a.consumers.OnlyRead(node, v.Claim) })
	failure := a.catalog.SetAttachments(ctx, name, plan.attachments)
	err := errors.Join(failure, a.report(ctx, plan.granted, failure))
	if len(plan.refused) > 0 && len(plan.attachments) > 0 {
		taken := fmt.Errorf("the volume is ReadWriteOnce, and node %s has it; stop the pod there first",
			plan.attachments[0].Node)
		err = errors.Join(err, a.report(ctx, plan.refused, taken))
	}
	return err
}

// report marks attachments as attached, or gives them the cause of failure,
// which Kubernetes puts in their pods' events.
func (a *attacher) report(ctx context.Context, attachments []*storagev1.VolumeAttachment, failure error) (err error) {
	for _, va := range attachments {
		said := va.Status.AttachError
		alreadySaid := failure != nil && said != nil && said.Message == failure.Error()
		if !va.Status.Attached && !alreadySaid {
			err = errors.Join(err, a.setStatus(ctx, va, failure))
		}
	}
	return err
}

func (a *attacher) setStatus(ctx context.Context, va *storagev1.VolumeAttachment, failure error) error {
	status := kubeapi.Fields{"attached": true, "attachError": nil, "attachmentMetadata": kubeapi.Fields{
		names.PublishPath: catalog.AttachmentPath(attachedVolume(va), string(va.UID)),
	}}
	if failure != nil {
		status = kubeapi.Fields{"attachError": storagev1.VolumeError{Time: metav1.Now(), Message: failure.Error()}}
	}
	change := kubeapi.Fields{"metadata": kubeapi.Fields{"uid": va.UID}, "status": status} // a successor has its name
	_, err := kubeapi.Patch(ctx, a.cluster.Client.StorageV1().VolumeAttachments(), va.Name, change, "status")
	return err
}
