//go:build linux

package node

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nestfs/nestfs/provisioner/internal/lease"
	"github.com/nestfs/nestfs/provisioner/internal/names"
	"github.com/nestfs/nestfs/provisioner/mounts"
)

// leasePeriod is how often the release's servers are listed.
const leasePeriod = time.Minute

// serverFinder names the servers on which this node may hold locks, or may have
// held them before it restarted.
type serverFinder struct {
	config Config
	listed time.Time
}

// find returns the servers that the node has mounted with locks. Now and then it
// adds the release's own, since an earlier start may have used one with no agent to see it.
func (f *serverFinder) find(ctx context.Context) []string {
	addresses := mounts.LockServers()
	if f.config.Client == nil || time.Since(f.listed) < leasePeriod {
		return addresses
	}
	f.listed = time.Now()
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	servers := metav1.ListOptions{LabelSelector: lease.Selector(names.RoleServer)}
	leases, err := f.config.Client.CoordinationV1().Leases(f.config.Namespace).List(ctx, servers)
	if err != nil {
		return addresses // the mounts must do until the next try
	}
	for _, l := range leases.Items {
		if address := l.Annotations[names.Address]; address != "" {
			addresses = append(addresses, address)
		}
	}
	return addresses
}
