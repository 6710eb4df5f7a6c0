//go:build linux

package provisioner

import (
	"context"
	"errors"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/sig-storage-lib-external-provisioner/v10/controller"

	"github.com/nestfs/nestfs/provisioner/internal/kubeapi"
	"github.com/nestfs/nestfs/provisioner/internal/rights"
)

const provisionWorkers = 16

// newLoop sets up the provisioning library on our own caches.
func (p *Provisioner) newLoop(ctx context.Context, h controller.Provisioner) *controller.ProvisionController {
	finalizers := p.catalog.StandIn().AllowsFinalizers() && p.account.Has(ctx, rights.Finalizers)
	caches := p.cluster.Informers
	return controller.NewProvisionController(logr.FromContextOrDiscard(ctx), p.cluster.Client, p.self.Provisioner, h,
		// Losing an election would end the process, and the file server with it.
		controller.LeaderElection(false),
		controller.AddFinalizer(finalizers),
		controller.Threadiness(provisionWorkers),
		controller.ResyncPeriod(kubeapi.Resync),
		controller.RateLimiter(kubeapi.Backoff[any]()),
		controller.FailedProvisionThreshold(0),
		controller.FailedDeleteThreshold(0),
		// By default, a PV that cannot be saved has its volume deleted.
		controller.CreateProvisionedPVLimiter(kubeapi.Backoff[any]()),
		controller.MetricsInstance(p.metrics),
		controller.ClaimsInformer(caches.Core().V1().PersistentVolumeClaims().Informer()),
		controller.VolumesInformer(readOnlyInformer{caches.Core().V1().PersistentVolumes().Informer()}),
		controller.ClassesInformer(caches.Storage().V1().StorageClasses().Informer()),
	)
}

// registerMetrics does what the library would do only on the global registry.
func (p *Provisioner) registerMetrics(registry prometheus.Registerer) error {
	return errors.Join(
		registry.Register(p.metrics.PersistentVolumeClaimProvisionTotal),
		registry.Register(p.metrics.PersistentVolumeClaimProvisionFailedTotal),
		registry.Register(p.metrics.PersistentVolumeClaimProvisionDurationSeconds),
		registry.Register(p.metrics.PersistentVolumeDeleteTotal),
		registry.Register(p.metrics.PersistentVolumeDeleteFailedTotal),
		registry.Register(p.metrics.PersistentVolumeDeleteDurationSeconds),
	)
}

// A readOnlyInformer keeps the library from adding the PVs that it is about to
// create to our cache, where they could hide what the API server has said.
type readOnlyInformer struct{ cache.SharedIndexInformer }

func (i readOnlyInformer) GetStore() cache.Store {
	return readOnlyStore{i.SharedIndexInformer.GetStore()}
}

type readOnlyStore struct{ cache.Store }

func (readOnlyStore) Add(any) error { return nil }
