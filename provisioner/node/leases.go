//go:build linux

package node

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nestfs/nestfs/provisioner/hostcheck"
	"github.com/nestfs/nestfs/provisioner/internal/lease"
	"github.com/nestfs/nestfs/provisioner/internal/mountopt"
	"github.com/nestfs/nestfs/provisioner/internal/names"
)

// report tells doctor that we are running, and what we find on the node.
func report(ctx context.Context, c Config, keeper *lineKeeper) {
	select {
	case <-ctx.Done():
	case <-time.After(2 * time.Second): // the stand-in starts first
	}
	lease.Holder{
		Client:   c.Client.CoordinationV1().Leases(c.Namespace),
		Name:     fmt.Sprintf("nestfs-node-%.200s", c.NodeName),
		Identity: c.NodeName,
		Role:     names.RoleAgent,
		Poll:     15 * time.Second,
		Duration: 90 * time.Second,
		Log:      c.Logger,
		Annotations: func() map[string]string {
			findings := append(hostcheck.Node(ctx), keeper.findings()...)
			text, _ := json.Marshal(findings) // they are only strings
			return map[string]string{names.Findings: string(text)}
		},
	}.Run(ctx)
}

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
func (f *serverFinder) find(ctx context.Context) (addresses []string) {
	mounts, _ := nfsMounts() // the caller asks again
	for _, m := range mounts {
		options := mountopt.Split(m.VFSOptions)
		if mountopt.Value(options, "vers") == "3" && mountopt.Value(options, "lock") != "nolock" {
			addresses = append(addresses, serverOf(m))
		}
	}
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
