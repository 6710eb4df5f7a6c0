//go:build linux

package provisioner

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/sig-storage-lib-external-provisioner/v10/controller"

	"github.com/nestfs/nestfs/provisioner/internal/catalog"
	"github.com/nestfs/nestfs/provisioner/internal/names"
	"github.com/nestfs/nestfs/provisioner/internal/objects"
)

// maxSize keeps sums of sizes far from overflowing.
const maxSize = 1 << 52

// hooks are what the provisioning library calls.
type hooks struct{ *Provisioner }

func (hooks) SupportsBlock(context.Context) bool { return true }

func (h hooks) ShouldProvision(ctx context.Context, claim *corev1.PersistentVolumeClaim) bool {
	return objects.Provisioner(claim) == h.config.Name && claim.DeletionTimestamp == nil && h.due(ctx, claim) && h.owns(ctx, claim)
}

func (h hooks) Provision(ctx context.Context, o controller.ProvisionOptions) (*corev1.PersistentVolume, controller.ProvisioningState, error) {
	pv, err := h.provision(ctx, o)
	if err == nil {
		if policy := o.StorageClass.ReclaimPolicy; policy != nil {
			pv.Spec.PersistentVolumeReclaimPolicy = *policy
		}
	}
	return pv, controller.ProvisioningFinished, err
}

func (h hooks) ShouldDelete(ctx context.Context, pv *corev1.PersistentVolume) bool {
	return pv.Status.Phase == corev1.VolumeReleased && h.answersFor(ctx, pv)
}

func (h hooks) Delete(ctx context.Context, pv *corev1.PersistentVolume) error {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	// The cache may be behind a restore that has just bound the PV anew.
	if now, err := h.client.CoreV1().PersistentVolumes().Get(ctx, pv.Name, metav1.GetOptions{}); err != nil {
		return ignoreIfGone(err)
	} else if now.Status.Phase != corev1.VolumeReleased || now.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete {
		return &controller.IgnoredError{Reason: "the PV has changed"}
	}
	if v, known := h.catalog.Get(pv.Name); known && (v.Archive || settingsOf(pv).Archive) {
		return h.catalog.Archive(ctx, pv.Name, time.Now())
	}
	return h.catalog.Delete(ctx, pv.Name)
}

// answersFor reports whether a PV is ours: it records our identity, or else it
// names our address, as when the identity was lost with an emptyDir.
func (p *Provisioner) answersFor(ctx context.Context, pv *corev1.PersistentVolume) bool {
	if pv.Annotations[names.ProvisionedBy] != p.config.Name {
		return false
	} else if pv.Annotations[names.Identity] == p.catalog.Identity() {
		return true
	}
	here, err := p.locate(ctx)
	return err == nil && objects.Address(pv) == here.host
}

func (p *Provisioner) provision(ctx context.Context, o controller.ProvisionOptions) (*corev1.PersistentVolume, error) {
	claim := o.PVC
	params, err := parseClass(o.StorageClass, p.catalog.KeepsWayBack())
	if err != nil {
		return nil, err
	}
	size, err := requestedSize(claim)
	if err != nil {
		return nil, err
	}
	r := catalog.Record{
		Name: o.PVName, Claim: catalog.Claim{Namespace: claim.Namespace, Name: claim.Name, UID: string(claim.UID)},
		Size: size, Block: isBlock(claim.Spec.VolumeMode), Class: o.StorageClass.Name, MountOptions: params.mountOptions,
		Enforce: params.enforce, Durability: params.durability, Archive: params.archive, AccessModes: modeNames(claim.Spec.AccessModes),
	}
	r.RootSquash = params.rootSquash && !r.Block // only the agent opens an image, as root
	if err := p.checkServable(ctx, claim, r, params); err != nil {
		return nil, err
	}
	here, err := p.locate(ctx)
	if err != nil {
		return nil, err
	}
	if v, _ := p.catalog.Get(r.Name); v.Served {
		r = v.Record
	} else if claim.Spec.DataSource != nil || claim.Spec.DataSourceRef != nil {
		err = p.clone(ctx, claim, r)
	} else {
		err = p.catalog.Create(ctx, r, params.root, nil)
	}
	if err != nil {
		return nil, err
	}
	if params.askedForV4 {
		p.events.warn(claim, "NFSv4Replaced", "The class asks for NFSv4, which nestfs does not speak; the volume uses version 3. Remove that mount option from the class.")
	}
	p.warnIfOvercommitted(claim)
	return p.describe(r, here)
}

func requestedSize(claim *corev1.PersistentVolumeClaim) (int64, error) {
	asked := claim.Spec.Resources.Requests.Storage()
	if asked.CmpInt64(maxSize) > 0 {
		return 0, fmt.Errorf("the claim asks for %s; the most is %s", asked, quantity(maxSize))
	}
	return asked.Value(), nil
}

func (p *Provisioner) checkServable(ctx context.Context, claim *corev1.PersistentVolumeClaim, r catalog.Record, params parameters) error {
	_, exists := p.catalog.Get(r.Name)
	switch limit := p.config.MaxVolumes; {
	case claim.Spec.Selector != nil:
		return errors.New("a claim with a selector wants a PV that exists; remove the selector to have one made")
	case claim.Spec.VolumeAttributesClassName != nil && *claim.Spec.VolumeAttributesClassName != "":
		return errors.New("nestfs has no volume attributes; remove volumeAttributesClassName")
	case limit != nil && !exists && p.catalog.Len() >= *limit:
		return fmt.Errorf("the server is limited to %d volumes; delete one, or raise -max-exports", *limit)
	case !r.Block && (params.root.UID >= 0 || params.root.GID >= 0) && !p.config.Server.RealOwners():
		return errors.New("the class sets uid or gid, but the server cannot change owners; give it the CHOWN, DAC_OVERRIDE, FOWNER and FSETID capabilities")
	case r.Block:
		ctx, cancel := context.WithTimeout(ctx, apiTimeout)
		defer cancel()
		if _, err := p.client.StorageV1().CSIDrivers().Get(ctx, names.Driver, metav1.GetOptions{}); err != nil {
			return fmt.Errorf("a Block claim needs the node agent; install the nestfs chart with node.enabled=true (%w)", err)
		}
	}
	return nil
}

// diskSize returns the size of the server's disk, or 0 if it is unknown.
func (p *Provisioner) diskSize() int64 {
	var fs unix.Statfs_t
	if unix.Statfs(p.config.Server.Dir(), &fs) != nil || fs.Frsize <= 0 {
		return 0
	}
	return int64(min(fs.Blocks, 1<<62/uint64(fs.Frsize))) * int64(fs.Frsize)
}

func (p *Provisioner) warnIfOvercommitted(claim *corev1.PersistentVolumeClaim) {
	if disk, promised := p.diskSize(), p.catalog.Promised(); promised > disk {
		p.events.warn(claim, "Overcommitted", fmt.Sprintf(
			"Claims on this server total %s, and its disk holds %s. Volumes are thin, so writes fail only when the disk is full; give the server a larger one before then.",
			quantity(promised), quantity(disk>>20<<20)))
	}
}

// quantity spells a size as people do: in powers of two, or else of ten.
func quantity(bytes int64) *resource.Quantity {
	binary, decimal := resource.NewQuantity(bytes, resource.BinarySI), resource.NewQuantity(bytes, resource.DecimalSI)
	if len(decimal.String()) < len(binary.String()) {
		return decimal
	}
	return binary
}

func isBlock(mode *corev1.PersistentVolumeMode) bool {
	return mode != nil && *mode == corev1.PersistentVolumeBlock
}

func modeNames(modes []corev1.PersistentVolumeAccessMode) (list []string) {
	for _, mode := range modes {
		list = append(list, string(mode))
	}
	return list
}

func ignoreIfGone(err error) error {
	if apierrors.IsNotFound(err) {
		return &controller.IgnoredError{Reason: "the PV is gone"}
	}
	return err
}
