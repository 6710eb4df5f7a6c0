//go:build linux

package provisioner

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nestfs/nestfs/provisioner/internal/catalog"
	"github.com/nestfs/nestfs/provisioner/internal/mountopt"
	"github.com/nestfs/nestfs/provisioner/internal/names"
	"github.com/nestfs/nestfs/provisioner/internal/objects"
)

const auditPeriod = 2 * time.Second

// audit compares the disk with the cluster, which crashes, reinstalls and the
// Ganesha provisioner can set at odds.
func (p *Provisioner) audit(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	for _, v := range p.catalog.List() {
		if err := p.auditVolume(ctx, v); err != nil && ctx.Err() == nil {
			p.log.Warn("cannot check a volume against its PV", "claim", v.Claim, "error", err)
		}
	}
	here, err := p.locate(ctx)
	if err != nil {
		return // claims get this error as an event
	}
	volumes, _ := p.volumes.List(labels.Everything()) // a cache cannot fail
	for _, pv := range volumes {
		if !p.answersFor(ctx, pv) {
			continue
		}
		if err := reorderModes(ctx, p.client, pv); err != nil && ctx.Err() == nil {
			p.events.warn(pv, "AccessModesUnordered",
				"Nodes obey only the first access mode, so put the widest first. The server could not: "+err.Error())
		}
		if pv.Status.Phase == corev1.VolumeBound {
			p.auditPV(pv, here)
		}
	}
}

func (p *Provisioner) auditVolume(ctx context.Context, v catalog.Volume) error {
	if v.Published && !v.Served && v.ArchivedAs == "" {
		if err := p.catalog.Revive(ctx, v.Name); err != nil && !errors.Is(err, catalog.ErrNotFound) {
			return err
		}
	}
	pv, err := p.volumes.Get(v.Name)
	switch found := err == nil; {
	case v.ArchivedAs != "":
	case !v.Published && (!found || pv.Annotations[names.Identity] != p.catalog.Identity()):
		return p.collect(ctx, v, found)
	case !found && !v.Served:
		return p.catalog.Forget(ctx, v.Name)
	case found && behind(v.Record, pv):
		return p.catalog.Update(ctx, v.Name, func(r *catalog.Record) { learn(r, pv) })
	}
	return nil
}

// collect deletes a volume that never had a PV and never will: its claim went
// first, or another server made the PV.
func (p *Provisioner) collect(ctx context.Context, v catalog.Volume, taken bool) error {
	if !taken {
		if claim, err := p.claims.PersistentVolumeClaims(v.Claim.Namespace).Get(v.Claim.Name); err == nil &&
			string(claim.UID) == v.Claim.UID && (claim.Spec.VolumeName == "" || claim.Spec.VolumeName == v.Name) {
			return nil
		}
		if _, err := p.client.CoreV1().PersistentVolumes().Get(ctx, v.Name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return err
		}
		// Its PV may have come and gone while we could not watch.
		if !v.Block && !p.catalog.Empty(v.Name) {
			return p.catalog.Update(ctx, v.Name, func(r *catalog.Record) { r.Published = true })
		}
	}
	p.log.Info("removing a volume that never got a PV", "claim", v.Claim)
	return p.catalog.DeleteUnpublished(ctx, v.Name)
}

func (p *Provisioner) auditPV(pv *corev1.PersistentVolume, here endpoint) {
	warn := func(reason, message string) {
		if ref := pv.Spec.ClaimRef; p.events.warn(pv, reason, message) && ref != nil {
			p.log.Warn(message, "claim", ref.Namespace+"/"+ref.Name)
			if claim, err := p.claims.PersistentVolumeClaims(ref.Namespace).Get(ref.Name); err == nil {
				p.events.warn(claim, reason, message)
			}
		}
	}
	v, _ := p.catalog.Get(pv.Name)
	_, asksForV4 := mountopt.WithoutV4(objects.MountOptions(pv))
	switch address := objects.Address(pv); {
	case v.Fault != nil:
		warn("VolumeUnavailable", "The server cannot open the volume: "+v.Fault.Error())
	case !v.Served:
		// The cache may still show as bound a PV that we have just deleted.
		if ref := pv.Spec.ClaimRef; ref != nil {
			if claim, err := p.claims.PersistentVolumeClaims(ref.Namespace).Get(ref.Name); err == nil && claim.UID == ref.UID {
				warn("DataLost", "The volume cannot be served: "+whyMissing(pv, p.catalog.Identity())+".")
			}
		}
	case address != here.host:
		repair := "Start the server with --server-hostname " + address + ", at that address"
		if l := p.config.Location; l.Host == "" {
			repair = objects.AddressRepair(l.Namespace+"/"+l.Service, address)
		}
		warn("AddressChanged", fmt.Sprintf("The PV names %s, but its server is now at %s. %s", address, here.host, repair))
	case asksForV4:
		warn("NFSv4Requested", "The PV asks for NFSv4, which nestfs does not speak. Run: nestfs migrate --apply")
	case v.SquashGuessed:
		warn("RootSquashUnknown", "Nothing says whether this adopted volume squashed root, so it does. To change that, give the PV the annotation "+
			names.ExportBlock+"='EXPORT { Path="+catalog.ExportPath(pv.Name)+"; Squash=no_root_squash; }'")
	}
}
