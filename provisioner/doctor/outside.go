package doctor

import (
	"cmp"
	"context"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nestfs/nestfs/nfsserver/protocol"
	"github.com/nestfs/nestfs/provisioner/internal/mountopt"
	"github.com/nestfs/nestfs/provisioner/internal/names"
	"github.com/nestfs/nestfs/provisioner/internal/objects"
)

const dialTimeout = 3 * time.Second

// findOutsideServers returns the endpoints that PVs name, that are nothing in
// the cluster, and that answer. A server with --server-hostname may run anywhere.
func (v *view) findOutsideServers(ctx context.Context) map[string]bool {
	asked, answering := map[string]bool{}, map[string]bool{}
	var mu sync.Mutex
	var wg sync.WaitGroup
	for _, pv := range v.volumes {
		endpoint := endpointOf(&pv)
		if asked[endpoint] || v.inCluster(objects.Address(&pv)) {
			continue
		}
		asked[endpoint] = true
		wg.Go(func() {
			dialer := net.Dialer{Timeout: dialTimeout}
			conn, err := dialer.DialContext(ctx, "tcp", endpoint)
			if err != nil {
				return
			}
			conn.Close()
			mu.Lock()
			defer mu.Unlock()
			answering[endpoint] = true
		})
	}
	wg.Wait()
	return answering
}

// inCluster reports whether an address is a Service's, a pod's or a live Lease's, or may be for all we can list.
func (v *view) inCluster(address string) bool {
	for _, s := range v.servers.items {
		if s.alive && s.says[names.Address] == address {
			return true
		}
	}
	return address == "" || v.services.err != nil || v.pods.err != nil ||
		slices.ContainsFunc(v.services.items, func(s corev1.Service) bool { return s.Spec.ClusterIP == address }) ||
		slices.ContainsFunc(v.pods.items, func(p corev1.Pod) bool { return p.Status.PodIP == address })
}

// endpointOf returns the host and port at which a PV's server takes NFS calls.
func endpointOf(pv *corev1.PersistentVolume) string {
	options := objects.MountOptions(pv)
	if pv.Spec.CSI != nil && pv.Spec.CSI.Driver == names.BlockDriver {
		options = mountopt.Split(pv.Spec.CSI.VolumeAttributes[names.AttributeMountOptions])
	}
	port := cmp.Or(mountopt.Value(options, "port"), strconv.Itoa(protocol.NFSPort))
	return net.JoinHostPort(objects.Address(pv), port)
}
