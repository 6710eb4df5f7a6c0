//go:build linux

package provisioner

import (
	"fmt"
	"maps"
	"sync"

	"github.com/nestfs/nestfs/provisioner/internal/catalog"
)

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
