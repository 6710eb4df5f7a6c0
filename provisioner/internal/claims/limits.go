//go:build linux

package claims

import (
	"fmt"
	"maps"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/nestfs/nestfs/provisioner/internal/catalog"
	"github.com/nestfs/nestfs/provisioner/internal/pvs"
)

func requestedSize(claim *corev1.PersistentVolumeClaim) (int64, error) {
	asked := claim.Spec.Resources.Requests.Storage()
	if asked.CmpInt64(pvs.MaxSize) > 0 {
		return 0, fmt.Errorf("the claim asks for %s; the most is %s", asked, pvs.Quantity(pvs.MaxSize))
	}
	return asked.Value(), nil
}

func (h *Handler) warnIfOvercommitted(claim *corev1.PersistentVolumeClaim) {
	size, promised := h.catalog.DiskSize(), h.catalog.Promised()
	if size > 0 && promised > size {
		h.cluster.Events.Warn(claim, "Overcommitted", fmt.Sprintf(
			"Claims on this server total %s, and its disk holds %s. "+
				"Volumes are thin, so writes fail only when the disk is full; "+
				"give the server a larger one before then.",
			pvs.Quantity(promised), pvs.Quantity(size>>20<<20)))
	}
}

// places keeps workers to a limit on volumes. A volume counts from before it is
// made, since the catalog lists it only afterwards. The zero value is ready.
type places struct {
	mu    sync.Mutex
	taken map[string]bool // by volume; the library gives each to one worker at a time
}

// take finds a place for a volume. The caller leaves it once the volume is made, or has failed.
func (p *places) take(name string, volumes *catalog.Catalog, limit int) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	all := map[string]bool{}
	maps.Copy(all, p.taken)
	for _, v := range volumes.List() {
		all[v.Name] = true
	}
	if !all[name] && len(all) >= limit {
		return fmt.Errorf("the server is limited to %d volumes; delete one, or raise -max-exports", limit)
	}
	if p.taken == nil {
		p.taken = map[string]bool{}
	}
	p.taken[name] = true
	return nil
}

func (p *places) leave(name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.taken, name)
}
