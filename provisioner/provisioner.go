//go:build linux

// Package provisioner turns claims into volumes of an [nfsserver.Server].
// Files are served from what is on the disk, so they never wait for the API
// server, and a verb that it forbids costs only the feature that needs it.
package provisioner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	expiring "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	storagelisters "k8s.io/client-go/listers/storage/v1"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/sig-storage-lib-external-provisioner/v10/controller"
	"sigs.k8s.io/sig-storage-lib-external-provisioner/v10/controller/metrics"

	"github.com/nestfs/nestfs/nfsserver"
	"github.com/nestfs/nestfs/provisioner/internal/catalog"
	"github.com/nestfs/nestfs/provisioner/internal/rights"
)

const (
	// resync is how soon a claim is looked at again when nothing has changed,
	// as when the server that was chosen for it has died.
	resync = 15 * time.Second
	// apiTimeout bounds one step that talks to the API server.
	apiTimeout = time.Minute
	workers    = 16
)

// Config describes a provisioner. Name, Client and Server are required.
type Config struct {
	// Name is what classes give as their provisioner.
	Name   string
	Client kubernetes.Interface
	Server *nfsserver.Server
	// Location says how clients reach the server.
	Location Location
	// Pod, if set, makes this one of several servers that share claims by
	// room. It must be unique in Location.Namespace and outlast restarts.
	Pod string
	// MaxVolumes, if not nil, is the number of volumes at which claims are refused.
	MaxVolumes *int
	// Ganesha keeps the files and habits of the NFS-Ganesha provisioner even in
	// a directory that it never used.
	Ganesha bool
	// Logger is slog.Default() by default.
	Logger *slog.Logger
	// Metrics, if not nil, receives the provisioner's collectors.
	Metrics prometheus.Registerer
}

// A Provisioner is one server's part in a cluster.
type Provisioner struct {
	config  Config
	client  kubernetes.Interface
	log     *slog.Logger
	catalog *catalog.Catalog
	metrics metrics.Metrics
	events  *events

	informers informers.SharedInformerFactory
	volumes   corelisters.PersistentVolumeLister
	claims    corelisters.PersistentVolumeClaimLister
	pods      atomic.Pointer[corelisters.PodLister] // nil until they are watched
	classes   storagelisters.StorageClassLister
	synced    atomic.Bool // the caches of claims and PVs
	peers     peers
	stranded  strandedLocks

	located      atomic.Pointer[endpoint]
	cloneSlots   chan struct{}
	failedClones *expiring.LRUExpireCache // errors, by claim UID
}

// Open exports the volumes in the server's data directory. It does not talk to
// the API server. Call it before the server listens.
func Open(c Config) (*Provisioner, error) {
	if problems := validation.IsQualifiedName(strings.ToLower(c.Name)); len(problems) > 0 {
		return nil, fmt.Errorf("%q cannot be a provisioner's name; use one like example.com/nfs", c.Name)
	}
	p := &Provisioner{
		config: c, client: c.Client, log: cmp.Or(c.Logger, slog.Default()), metrics: metrics.New("nestfs"),
		cloneSlots: make(chan struct{}, maxClones), failedClones: expiring.NewLRUExpireCache(maxFailedClones),
	}
	p.informers = informers.NewSharedInformerFactoryWithOptions(c.Client, resync, informers.WithTransform(p.forCache))
	p.classes = p.informers.Storage().V1().StorageClasses().Lister()
	p.volumes = p.informers.Core().V1().PersistentVolumes().Lister()
	p.claims = p.informers.Core().V1().PersistentVolumeClaims().Lister()
	var err error
	if p.catalog, err = catalog.Open(c.Server, c.Ganesha, p.log); err != nil {
		return nil, err
	}
	if m := p.metrics; c.Metrics != nil {
		for _, collector := range []prometheus.Collector{
			m.PersistentVolumeClaimProvisionTotal, m.PersistentVolumeClaimProvisionFailedTotal, m.PersistentVolumeClaimProvisionDurationSeconds,
			m.PersistentVolumeDeleteTotal, m.PersistentVolumeDeleteFailedTotal, m.PersistentVolumeDeleteDurationSeconds,
		} {
			err = errors.Join(err, c.Metrics.Register(collector))
		}
	}
	return p, err
}

// Run serves claims until ctx ends.
func (p *Provisioner) Run(ctx context.Context) {
	ctx = logr.NewContextWithSlogLogger(ctx, p.log)
	p.events = newEvents(ctx, p.client, p.config.Name)
	// Whatever the sweeper has not removed at a stop, the next process finds.
	go p.catalog.Sweep(ctx)
	var wg sync.WaitGroup
	defer wg.Wait()
	if !p.await(ctx, rights.Provisioning) {
		return
	}
	// The Ganesha provisioner would never remove a finalizer that we had left.
	finalizers := !p.catalog.KeepsWayBack() && p.may(ctx, rights.Finalizers)
	core := p.informers.Core().V1()
	loop := controller.NewProvisionController(logr.FromContextOrDiscard(ctx), p.client, p.config.Name, hooks{p},
		// Losing an election would end the process, and the file server with it.
		controller.LeaderElection(false),
		controller.AddFinalizer(finalizers),
		controller.Threadiness(workers), controller.ResyncPeriod(resync),
		controller.RateLimiter(backoff[any]()), controller.FailedProvisionThreshold(0), controller.FailedDeleteThreshold(0),
		// By default, a PV that cannot be saved has its volume deleted.
		controller.CreateProvisionedPVLimiter(backoff[any]()),
		controller.MetricsInstance(p.metrics),
		controller.ClaimsInformer(core.PersistentVolumeClaims().Informer()),
		controller.VolumesInformer(faithful{core.PersistentVolumes().Informer()}),
		controller.ClassesInformer(p.informers.Storage().V1().StorageClasses().Informer()),
	)
	if !p.startInformers(ctx, core.PersistentVolumes().Informer(), core.PersistentVolumeClaims().Informer()) {
		return
	}
	p.synced.Store(true)
	optional := func(f rights.Feature, run func(context.Context)) {
		wg.Go(func() {
			if p.await(ctx, f) {
				run(ctx)
			}
		})
	}
	optional(rights.Block, p.runAttacher)
	optional(rights.Nodes, p.runNodeWatch)
	optional(rights.Consumers, p.watchPods)
	wg.Go(func() { p.runExpander(ctx) })
	wg.Go(func() { wait.UntilWithContext(ctx, p.audit, auditPeriod) })
	if p.config.Pod != "" && p.may(ctx, rights.Peers) {
		p.watchPeers(ctx)
		wg.Go(func() { p.announce(ctx) })
	}
	p.log.Info("provisioning", "provisioner", p.config.Name, "volumes", p.catalog.Len())
	loop.Run(ctx)
}

func (p *Provisioner) startInformers(ctx context.Context, needed ...cache.SharedIndexInformer) bool {
	p.informers.Start(ctx.Done())
	for _, informer := range needed {
		if !cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
			return false
		}
	}
	return true
}

// may reports whether we have a feature's rights, and logs what is missing. It
// waits for an API server that is down, until ctx ends.
func (p *Provisioner) may(ctx context.Context, f rights.Feature) bool {
	for pause := 250 * time.Millisecond; ; pause = min(2*pause, 5*time.Second) {
		missing, err := p.missing(ctx, f)
		if err == nil {
			if len(missing) > 0 {
				p.log.Info("a feature is off, as the service account lacks its rights", "feature", f.Name, "needs", strings.Join(missing, ", "))
			}
			return len(missing) == 0
		} else if pause == time.Second {
			p.log.Warn("waiting for the API server; files are served meanwhile", "error", err)
		}
		if !sleep(ctx, pause) {
			return false
		}
	}
}

func (p *Provisioner) missing(ctx context.Context, f rights.Feature) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	return f.Missing(ctx, p.client, "", p.config.Location.Namespace)
}

// await returns true once we have a feature's rights, or false when ctx ends.
func (p *Provisioner) await(ctx context.Context, f rights.Feature) bool {
	allowed := p.may(ctx, f)
	for pause := time.Second; !allowed && sleep(ctx, pause); pause = min(2*pause, time.Minute) {
		missing, err := p.missing(ctx, f)
		allowed = err == nil && len(missing) == 0
	}
	return allowed
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
