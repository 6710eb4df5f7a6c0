//go:build linux

package provisioner

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nestfs/nestfs/provisioner/internal/catalog"
	"github.com/nestfs/nestfs/provisioner/internal/treecopy"
)

const (
	// maxClones run at once, which leaves most workers to other claims.
	maxClones      = 4
	progressPeriod = 10 * time.Second
	// cloneRest is the pause after a failed copy, as a multiple of the time it took.
	cloneRest = 10
	// maxFailedClones are remembered for that pause.
	maxFailedClones = 256
)

// sourceOf returns the PV of the claim that a claim is to be a clone of.
func (p *Provisioner) sourceOf(claim *corev1.PersistentVolumeClaim) (*corev1.PersistentVolume, error) {
	ref := claim.Spec.DataSourceRef
	if s := claim.Spec.DataSource; ref == nil && s != nil {
		ref = &corev1.TypedObjectReference{APIGroup: s.APIGroup, Kind: s.Kind, Name: s.Name}
	}
	switch {
	case ref == nil:
		return nil, errors.New("the claim has no data source")
	case ref.Kind != "PersistentVolumeClaim" || ref.APIGroup != nil && *ref.APIGroup != "":
		return nil, fmt.Errorf("nestfs cannot fill a volume from a %s; name a PersistentVolumeClaim as the dataSource", ref.Kind)
	case ref.Namespace != nil && *ref.Namespace != claim.Namespace:
		return nil, errors.New("the source is in another namespace; make the clone beside it")
	}
	source, err := p.claims.PersistentVolumeClaims(claim.Namespace).Get(ref.Name)
	if err != nil {
		return nil, fmt.Errorf("the source claim %s does not exist; create it, or correct dataSource", ref.Name)
	}
	// Anyone can write a PV's name in a claim, so the PV must name the claim too.
	pv, err := p.volumes.Get(source.Spec.VolumeName)
	if err != nil || pv.Spec.ClaimRef == nil || pv.Spec.ClaimRef.UID != source.UID {
		return nil, fmt.Errorf("waiting for the source claim %s to be bound", ref.Name)
	}
	return pv, nil
}

func (p *Provisioner) clone(ctx context.Context, claim *corev1.PersistentVolumeClaim, r catalog.Record) error {
	pv, err := p.sourceOf(claim)
	if err != nil {
		return err
	}
	source, found := p.catalog.Get(pv.Name)
	switch size := pv.Spec.Capacity.Storage(); {
	case !found:
		return errors.New("the source claim's volume is not on this provisioner's servers; copy its files with a pod instead")
	case source.Block != r.Block:
		return errors.New("a clone must have its source's volumeMode")
	case size.CmpInt64(r.Size) > 0:
		return fmt.Errorf("a clone cannot be smaller than its source; ask for %s or more", size)
	}
	if failure, resting := p.failedClones.Get(claim.UID); resting {
		return failure.(error)
	}
	// A source whose size is not enforced may hold more than it says.
	if r.Enforce && !r.Block && !source.Enforce {
		if used, err := p.catalog.Used(ctx, source.Name); err != nil {
			return err
		} else if used > r.Size {
			return fmt.Errorf("a clone cannot be smaller than what its source holds; ask for %s or more", quantity((used>>20+1)<<20))
		}
	}
	select {
	case p.cloneSlots <- struct{}{}:
		defer func() { <-p.cloneSlots }()
	default:
		return fmt.Errorf("waiting for one of the %d clones in progress to finish", maxClones)
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var progress treecopy.Progress
	began := time.Now()
	report := func(reason, verb string) {
		p.events.Eventf(claim, corev1.EventTypeNormal, reason, "%s %d files and %d MiB from %s",
			verb, progress.Files.Load(), progress.Bytes.Load()>>20, source.Claim.Name)
	}
	go func() {
		// Each pause is longer, as the API takes only so many events about one object.
		for next := progressPeriod; sleep(ctx, time.Second); {
			if now, err := p.claims.PersistentVolumeClaims(claim.Namespace).Get(claim.Name); err != nil || now.UID != claim.UID {
				cancel()
			} else if time.Since(began) > next {
				report("Cloning", "So far copied")
				next *= 2
			}
		}
	}()
	r.Source = pv.Name
	if err := p.catalog.Create(ctx, r, catalog.Root{}, &progress); err != nil {
		err = fmt.Errorf("clone %s: %w", source.Claim.Name, err)
		p.failedClones.Add(claim.UID, err, cloneRest*time.Since(began))
		return err
	}
	report("Cloned", "Copied")
	return nil
}
