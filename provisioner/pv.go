//go:build linux

package provisioner

import (
	"encoding/json"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nestfs/nestfs/nfsserver"
	"github.com/nestfs/nestfs/provisioner/internal/catalog"
	"github.com/nestfs/nestfs/provisioner/internal/ganesha"
	"github.com/nestfs/nestfs/provisioner/internal/mountopt"
	"github.com/nestfs/nestfs/provisioner/internal/names"
	"github.com/nestfs/nestfs/provisioner/internal/objects"
)

// settings are the value of names.Settings. With them, a volume's record and
// its PV can each be made again from the other.
type settings struct {
	Enforce    bool                 `json:"enforce"`
	RootSquash bool                 `json:"rootSquash"`
	Archive    bool                 `json:"archive"`
	Durability nfsserver.Durability `json:"durability"`
}

// settingsOf returns the zero value for a PV that has none that are sound.
func settingsOf(pv *corev1.PersistentVolume) (s settings) {
	err := json.Unmarshal([]byte(pv.Annotations[names.Settings]), &s)
	if _, unknown := nfsserver.ParseDurability(string(s.Durability)); err != nil || unknown != nil {
		return settings{}
	}
	return s
}

// describe returns the PV for a volume, to be retained.
func (p *Provisioner) describe(r catalog.Record, here endpoint) (*corev1.PersistentVolume, error) {
	kept, err := json.Marshal(settings{r.Enforce, r.RootSquash, r.Archive, r.Durability})
	if err != nil {
		return nil, err
	}
	pv := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: r.Name, Annotations: map[string]string{
			names.ProvisionedBy: p.config.Name, names.Identity: p.catalog.Identity(), names.Settings: string(kept),
		}},
		Spec: corev1.PersistentVolumeSpec{
			Capacity:                      corev1.ResourceList{corev1.ResourceStorage: *quantity(r.Size)},
			PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimRetain,
			StorageClassName:              r.Class,
			VolumeMode:                    new(corev1.PersistentVolumeFilesystem),
		},
	}
	if p.config.Pod != "" {
		pv.Annotations[names.Server] = p.serverName()
	}
	for _, mode := range r.AccessModes {
		pv.Spec.AccessModes = append(pv.Spec.AccessModes, corev1.PersistentVolumeAccessMode(mode))
	}
	if r.Block {
		// A device must wait for its server rather than fail, and takes no locks.
		options := mountopt.Merge(mountopt.Merge(here.mountOptions(), r.MountOptions), []string{"hard", "nolock"})
		pv.Spec.VolumeMode = new(corev1.PersistentVolumeBlock)
		pv.Spec.AccessModes = widestFirst(pv.Spec.AccessModes)
		pv.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: names.Driver, VolumeHandle: r.Name, VolumeAttributes: map[string]string{
			names.AttributeServer: here.host, names.AttributeMountOptions: strings.Join(options, ","),
		}}
		return pv, nil
	}
	pv.Spec.NFS = &corev1.NFSVolumeSource{Server: here.host, Path: catalog.ExportPath(r.Name)}
	pv.Spec.MountOptions = mountopt.Merge(here.mountOptions(), r.MountOptions)
	export, err := p.catalog.GaneshaExport(r)
	if a := pv.Annotations; export.Text != "" {
		a[names.CreatedBy], a[names.ExportBlock], a[names.ExportID] = "nfs-dynamic-provisioner", export.Text, strconv.Itoa(export.ID)
		a[names.ProjectBlock], a[names.ProjectID] = "", "0"
	}
	return pv, err
}

// behind reports whether a record has something to learn from its PV.
func behind(r catalog.Record, pv *corev1.PersistentVolume) bool {
	return !r.Published || r.AccessModes == nil || r.SquashGuessed && squashOf(pv) != ganesha.SquashUnknown ||
		objects.BoundClaim(pv) != "" && r.Claim != claimOf(pv)
}

// learn notes that a volume's PV exists and who has it, and completes an adopted volume's record.
func learn(r *catalog.Record, pv *corev1.PersistentVolume) {
	r.Published = true
	if squash := squashOf(pv); r.SquashGuessed && squash != ganesha.SquashUnknown {
		r.RootSquash, r.SquashGuessed = squash == ganesha.SquashRoot, false
	}
	if objects.BoundClaim(pv) != "" || r.Claim.Name == "" {
		r.Claim = claimOf(pv)
	}
	if r.AccessModes != nil {
		return
	}
	if !r.Enforce {
		r.Size = min(pv.Spec.Capacity.Storage().Value(), maxSize)
	}
	if s := settingsOf(pv); s != (settings{}) {
		r.Enforce, r.RootSquash, r.SquashGuessed, r.Archive, r.Durability = s.Enforce, s.RootSquash, false, s.Archive, s.Durability
	}
	r.Class, r.AccessModes = pv.Spec.StorageClassName, modeNames(pv.Spec.AccessModes)
	r.MountOptions, _ = mountopt.WithoutV4(mountopt.WithoutAddress(objects.MountOptions(pv)))
}

func claimOf(pv *corev1.PersistentVolume) catalog.Claim {
	if ref := pv.Spec.ClaimRef; ref != nil {
		return catalog.Claim{Namespace: ref.Namespace, Name: ref.Name, UID: string(ref.UID)}
	}
	return catalog.Claim{}
}

func squashOf(pv *corev1.PersistentVolume) ganesha.Squash {
	return ganesha.Parse(pv.Annotations[names.ExportBlock]).Exports()[pv.Name].Squash
}
