//go:build linux

package provisioner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nestfs/nestfs/provisioner/internal/catalog"
	"github.com/nestfs/nestfs/provisioner/internal/objects"
)

// A State is where a volume is in its life.
type State string

// The states.
const (
	Live     State = "live"     // it has a claim, or one is on its way
	Retained State = "retained" // its claim is gone and its PV is kept
	Archived State = "archived" // its claim is gone and its data is in the archive
	Orphaned State = "orphaned" // its PV is gone and its data is left
	Lost     State = "lost"     // its data is gone
	Unknown  State = "unknown"  // the API server did not say
)

// A Volume is a volume as an operator sees it.
type Volume struct {
	Name  string `json:"name"`
	State State  `json:"state"`
	// Claim is the one that it has or last had, as namespace/name.
	Claim string `json:"claim"`
	Block bool   `json:"block"`
	Size  int64  `json:"size"`
	Used  int64  `json:"used"`
	// Archive is its directory's name in the archive, if it is there.
	Archive string `json:"archive,omitempty"`
}

// Volumes lists the server's volumes, walking those whose use is not yet known.
func (p *Provisioner) Volumes(ctx context.Context) ([]Volume, error) {
	soon, cancel := context.WithTimeout(ctx, apiTimeout/6)
	defer cancel()
	byVolume, listErr := p.listPVs(soon)
	list := []Volume{}
	for _, v := range p.catalog.List() {
		used, err := p.catalog.Used(ctx, v.Name)
		if ctx.Err() != nil {
			return nil, fmt.Errorf("count the volumes' use: %w", err)
		}
		state, claim := stateOf(v, byVolume[v.Name]), holderOf(v, byVolume[v.Name])
		if listErr != nil && v.Served {
			state = Unknown
		}
		list = append(list, Volume{v.Name, state, claim, v.Block, v.Size, used, v.ArchivedAs})
	}
	return list, nil
}

// listPVs returns the PV that has the strongest hold on each volume. People
// reuse a volume by writing a PV of another name with the same path.
func (p *Provisioner) listPVs(ctx context.Context) (map[string]*corev1.PersistentVolume, error) {
	all, err := p.client.CoreV1().PersistentVolumes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	byVolume := map[string]*corev1.PersistentVolume{}
	for _, pv := range all.Items {
		name := objects.Directory(&pv)
		switch released := pv.Status.Phase == corev1.VolumeReleased; {
		case released && pv.Name != name:
		case byVolume[name] == nil, pv.Status.Phase == corev1.VolumeBound, pv.Name != name && byVolume[name].Status.Phase != corev1.VolumeBound:
			byVolume[name] = &pv
		}
	}
	return byVolume, nil
}

func holderOf(v catalog.Volume, pv *corev1.PersistentVolume) string {
	if pv == nil {
		return v.Claim.String()
	}
	return cmp.Or(objects.BoundClaim(pv), v.Claim.String())
}

func stateOf(v catalog.Volume, pv *corev1.PersistentVolume) State {
	switch {
	case v.ArchivedAs != "":
		return Archived
	case !v.Served:
		return Lost
	case pv == nil && v.Published:
		return Orphaned
	case pv != nil && pv.Status.Phase == corev1.VolumeReleased && pv.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete:
		return Retained
	}
	return Live
}

// findUnclaimed returns a volume that no claim has, by its name or its name in
// the archive, with its PV if it has one.
func (p *Provisioner) findUnclaimed(ctx context.Context, name string) (catalog.Volume, *corev1.PersistentVolume, error) {
	for _, v := range p.catalog.List() {
		if name == "" || v.Name != name && v.ArchivedAs != name {
			continue
		}
		byVolume, err := p.listPVs(ctx)
		pv := byVolume[v.Name]
		var phase corev1.PersistentVolumePhase
		if pv != nil {
			phase = pv.Status.Phase
		}
		switch {
		case err != nil:
		// An available PV is one that was restored to a claim which never came.
		case phase == corev1.VolumeBound, stateOf(v, pv) == Live && phase != corev1.VolumeAvailable:
			err = fmt.Errorf("%s belongs to the claim %s; delete that first", name, holderOf(v, pv))
		case pv != nil && pv.Name != v.Name:
			err = fmt.Errorf("the PV %s leads to %s; delete that PV first", pv.Name, name)
		}
		return v, pv, err
	}
	return catalog.Volume{}, nil, fmt.Errorf("%s: %w; nestfs volumes lists them", name, catalog.ErrNotFound)
}

// Restore reserves a retained, archived or orphaned volume for a new claim,
// given as namespace/name, and returns that claim for the caller to create.
func (p *Provisioner) Restore(ctx context.Context, name, claim string) (*corev1.PersistentVolumeClaim, error) {
	namespace, claimName, _ := strings.Cut(claim, "/")
	if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(claimName)) > 0 {
		return nil, fmt.Errorf("%q is not a claim's name; give it as namespace/name", claim)
	}
	if _, err := p.client.CoreV1().PersistentVolumeClaims(namespace).Get(ctx, claimName, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		return nil, cmp.Or(err, fmt.Errorf("the claim %s exists; choose a new name", claim))
	}
	v, pv, err := p.findUnclaimed(ctx, name)
	switch {
	case err != nil:
		return nil, err
	case stateOf(v, pv) == Lost:
		return nil, errors.New("the volume's data is not on the server's disk; put its directory back, or purge it")
	case stateOf(v, pv) == Archived && pv != nil:
		return nil, errors.New("the volume's old PV is still being deleted; try again in a moment")
	}
	if err := p.catalog.Unarchive(ctx, v.Name); err != nil {
		return nil, err
	}
	err = p.catalog.Update(ctx, v.Name, func(r *catalog.Record) {
		r.Claim, r.Size = catalog.Claim{Namespace: namespace, Name: claimName}, cmp.Or(r.Size, 1<<30)
		if r.AccessModes == nil {
			r.AccessModes = []string{string(corev1.ReadWriteMany)}
		}
		v.Record = *r
	})
	if err == nil {
		pv, err = p.reserve(ctx, v.Record, pv)
	}
	if err != nil {
		return nil, err
	}
	return &corev1.PersistentVolumeClaim{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolumeClaim"},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: claimName},
		Spec: corev1.PersistentVolumeClaimSpec{
			VolumeName: pv.Name, StorageClassName: &pv.Spec.StorageClassName, AccessModes: pv.Spec.AccessModes,
			VolumeMode: pv.Spec.VolumeMode, Resources: corev1.VolumeResourceRequirements{Requests: pv.Spec.Capacity},
		},
	}, nil
}

// reserve points a volume's PV at its new claim, making the PV if there is none.
func (p *Provisioner) reserve(ctx context.Context, r catalog.Record, pv *corev1.PersistentVolume) (*corev1.PersistentVolume, error) {
	api := p.client.CoreV1().PersistentVolumes()
	if pv != nil {
		patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"spec":{"claimRef":{"namespace":%q,"name":%q,"uid":null,"resourceVersion":null}}}`,
			pv.ResourceVersion, r.Claim.Namespace, r.Claim.Name)
		return api.Patch(ctx, pv.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	here, err := p.locate(ctx)
	if err != nil {
		return nil, err
	}
	if pv, err = p.describe(r, here); err != nil {
		return nil, err
	}
	if r.Archive {
		pv.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimDelete // which archives it again
	}
	pv.Spec.ClaimRef = &corev1.ObjectReference{Kind: "PersistentVolumeClaim", APIVersion: "v1", Namespace: r.Claim.Namespace, Name: r.Claim.Name}
	return api.Create(ctx, pv, metav1.CreateOptions{})
}

// Purge deletes a volume that no claim has, with its data and its PV.
func (p *Provisioner) Purge(ctx context.Context, name string) error {
	v, pv, err := p.findUnclaimed(ctx, name)
	if err == nil && pv != nil {
		// The precondition fails if a claim has taken it since.
		err = p.client.CoreV1().PersistentVolumes().Delete(ctx, pv.Name, *metav1.NewRVDeletionPrecondition(pv.ResourceVersion))
	}
	if err != nil {
		return err
	}
	return p.catalog.Delete(ctx, v.Name)
}
