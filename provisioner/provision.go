//go:build linux

package provisioner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/sig-storage-lib-external-provisioner/v10/controller"
	"sigs.k8s.io/sig-storage-lib-external-provisioner/v10/controller/metrics"

	"github.com/nestfs/nestfs/provisioner/internal/catalog"
	"github.com/nestfs/nestfs/provisioner/internal/mountopt"
	"github.com/nestfs/nestfs/provisioner/internal/names"
	"github.com/nestfs/nestfs/provisioner/internal/objects"
)

const provisionWorkers = 16

// provisioning makes volumes for claims and deletes those of released PVs. The
// provisioning library runs the loop, and calls the exported methods.
type provisioning struct {
	cluster    *cluster
	catalog    *catalog.Catalog
	self       *identity
	disk       disk
	habits     habits
	headStart  *headStart
	peers      *peers
	sources    *sources
	cloner     *cloner
	metrics    metrics.Metrics
	maxVolumes *int
	places     places
	// What the server is privileged to do.
	realOwners, makesDevices bool
}

func (p *provisioning) SupportsBlock(context.Context) bool { return true }

func (p *provisioning) ShouldProvision(ctx context.Context, claim *corev1.PersistentVolumeClaim) bool {
	// The library tests the name only afterwards, and peers write on a claim.
	if objects.Provisioner(claim) != p.self.provisioner || claim.DeletionTimestamp != nil {
		return false
	}
	if ref := dataSourceOf(claim); ref != nil && !isClaim(ref) && !isSnapshot(ref) {
		p.cluster.events.note(claim, "LeftToPopulator", fmt.Sprintf("nestfs cannot fill a volume from a %s, "+
			"so the claim waits for the populator of that kind.", ref.Kind))
		return false
	}
	if mayServe := p.headStart.awaitHandOver(ctx, claim); !mayServe {
		return false
	}
	return p.peers.assign(ctx, claim)
}

func (p *provisioning) Provision(
	ctx context.Context, o controller.ProvisionOptions,
) (*corev1.PersistentVolume, controller.ProvisioningState, error) {
	pv, err := p.provision(ctx, o)
	return pv, controller.ProvisioningFinished, err
}

func (p *provisioning) provision(ctx context.Context, o controller.ProvisionOptions) (*corev1.PersistentVolume, error) {
	claim := o.PVC
	params, err := parseClass(o.StorageClass, p.habits, p.self.servesNFS4)
	if err != nil {
		return nil, err
	}
	r, err := newRecord(o, params)
	if err != nil {
		return nil, err
	}
	if err := p.checkServable(ctx, claim, r, params.root); err != nil {
		return nil, err
	}
	here, err := p.self.locator.locate(ctx)
	if err != nil {
		return nil, err
	}
	policy := *cmp.Or(o.StorageClass.ReclaimPolicy, new(corev1.PersistentVolumeReclaimRetain))
	isCopy := dataSourceOf(claim) != nil || params.template.Name != ""
	r.Disposable = isCopy && policy == corev1.PersistentVolumeReclaimDelete && !r.Archive
	r, err = p.makeVolume(ctx, claim, r, params)
	if err != nil {
		return nil, err
	}
	if params.gaveUpV4 {
		p.cluster.events.warn(claim, "NFSv4Replaced", "The volume uses NFSv3, as the class asks for a version 4 "+
			"that this server does not speak. Ask for vers=4.2, and leave the server's --nfs4 on.")
	}
	if unknown := mountopt.Unknown(params.mountOptions); len(unknown) > 0 {
		p.cluster.events.warn(claim, "UnknownMountOption", fmt.Sprintf("The class has the mount options %q, which "+
			"nestfs does not know. If mounts fail, remove them from the class and from the PV.", unknown))
	}
	p.disk.warnIfOvercommitted(claim)

	pv := newPV(r, p.self, here)
	pv.Spec.PersistentVolumeReclaimPolicy = policy
	if err := p.habits.register(r, pv); err != nil {
		return nil, err
	}
	return pv, nil
}

func newRecord(o controller.ProvisionOptions, params parameters) (catalog.Record, error) {
	claim := o.PVC
	size, err := requestedSize(claim)
	block := claim.Spec.VolumeMode != nil && *claim.Spec.VolumeMode == corev1.PersistentVolumeBlock
	return catalog.Record{
		Name:         o.PVName,
		Claim:        catalog.Claim{Namespace: claim.Namespace, Name: claim.Name, UID: string(claim.UID)},
		Size:         size,
		Block:        block,
		CSI:          params.csi && !block,
		Enforce:      params.enforce,
		RootSquash:   params.rootSquash && !block, // only the agent opens an image, as root
		Devices:      params.devices && !block,
		Durability:   params.durability,
		Archive:      params.archive,
		Class:        o.StorageClass.Name,
		AccessModes:  convertAll[string](claim.Spec.AccessModes),
		MountOptions: params.mountOptions,
	}, err
}

func (p *provisioning) checkServable(
	ctx context.Context, claim *corev1.PersistentVolumeClaim, r catalog.Record, root catalog.Root,
) error {
	switch {
	case claim.Spec.Selector != nil:
		return errors.New("a claim with a selector wants a PV that exists; remove the selector to have one made")
	case claim.Spec.VolumeAttributesClassName != nil && *claim.Spec.VolumeAttributesClassName != "":
		return errors.New("nestfs has no volume attributes; remove volumeAttributesClassName")
	case r.Block:
		return p.checkAgentInstalled(ctx, names.BlockDriver, "a Block claim")
	case (root.UID >= 0 || root.GID >= 0) && !p.realOwners:
		return errors.New("the class sets uid or gid, but the server cannot change owners; " +
			"give it the CHOWN, DAC_OVERRIDE, FOWNER and FSETID capabilities")
	case r.Devices && !p.makesDevices:
		return errors.New("the class sets devices, but the server cannot make them; give it the MKNOD capability")
	case r.CSI:
		return p.checkAgentInstalled(ctx, names.FileDriver, "a class with csi")
	}
	return nil
}

func (p *provisioning) checkAgentInstalled(ctx context.Context, driver, user string) error {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	if _, err := p.cluster.client.StorageV1().CSIDrivers().Get(ctx, driver, metav1.GetOptions{}); err != nil {
		return fmt.Errorf("%s needs the node agent; install the nestfs chart with node.enabled=true (%w)", user, err)
	}
	return nil
}

// makeVolume returns the volume's record, which is the old one if an earlier try made it.
func (p *provisioning) makeVolume(
	ctx context.Context, claim *corev1.PersistentVolumeClaim, r catalog.Record, params parameters,
) (catalog.Record, error) {
	if v, _ := p.catalog.Get(r.Name); v.Served {
		return v.Record, nil
	}
	if p.maxVolumes != nil {
		if err := p.places.take(r.Name, p.catalog, *p.maxVolumes); err != nil {
			return r, err
		}
		defer p.places.leave(r.Name)
	}
	from, err := p.sources.find(ctx, claim, params.template)
	switch {
	case err != nil:
		return r, err
	case from == nil:
		return r, p.catalog.Create(ctx, r, params.root)
	}
	// A copy has its source's root, except for what a class with a template says.
	root := catalog.Root{UID: -1, GID: -1, KeepMode: true}
	if dataSourceOf(claim) == nil {
		root = params.root
		root.KeepMode = !params.modeSet
	}
	return r, p.cloner.clone(ctx, claim, from, r, root)
}

func (p *provisioning) ShouldDelete(ctx context.Context, pv *corev1.PersistentVolume) bool {
	return pv.Status.Phase == corev1.VolumeReleased && p.self.owns(ctx, pv)
}

func (p *provisioning) Delete(ctx context.Context, pv *corev1.PersistentVolume) error {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	// The cache may not yet show a restore that has just bound the PV anew.
	current, err := p.cluster.client.CoreV1().PersistentVolumes().Get(ctx, pv.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return &controller.IgnoredError{Reason: "the PV is gone"}
	case err != nil:
		return err
	case current.Status.Phase != corev1.VolumeReleased,
		current.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete:
		return &controller.IgnoredError{Reason: "the PV has changed"}
	}
	if v, known := p.catalog.Get(pv.Name); known && (v.Archive || settingsOf(pv).Archive) {
		return p.catalog.Archive(ctx, pv.Name, time.Now())
	}
	return p.catalog.Delete(ctx, pv.Name)
}
