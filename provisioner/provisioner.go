//go:build linux

package provisioner

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"

	"github.com/go-logr/logr"
	snapclient "github.com/kubernetes-csi/external-snapshotter/client/v8/clientset/versioned/typed/volumesnapshot/v1"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/sig-storage-lib-external-provisioner/v10/controller/metrics"

	"github.com/nestfs/nestfs/nfsserver"
	"github.com/nestfs/nestfs/provisioner/internal/catalog"
	"github.com/nestfs/nestfs/provisioner/internal/rights"
)

// Config describes a provisioner. Name, Client and Server are required.
type Config struct {
	// Name is what classes give as their provisioner.
	Name   string
	Client kubernetes.Interface
	Server *nfsserver.Server
	// RESTConfig, if not nil, is how Client was made. With it the server also
	// serves VolumeSnapshots, whenever the cluster has their CRDs.
	RESTConfig *rest.Config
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

// A Provisioner is one server's part in a cluster. It only joins and runs the
// parts, which share the catalog of volumes and the cache of the cluster.
type Provisioner struct {
	log     *slog.Logger
	catalog *catalog.Catalog
	cluster *cluster
	access  access

	provisioning *provisioning
	attacher     *attacher
	grower       *grower
	auditor      *auditor
	nodes        *nodeWatch
	consumers    *consumers
	peers        *peers
	groupCheck   *groupCheck
	announcer    *announcer   // nil for a server on its own
	snapshotter  *snapshotter // nil without Config.RESTConfig
	inventory    *inventory
}

// Open exports the volumes in the server's data directory. It does not talk to
// the API server. Call it before the server listens.
func Open(c Config) (*Provisioner, error) {
	if problems := validation.IsQualifiedName(strings.ToLower(c.Name)); len(problems) > 0 {
		return nil, fmt.Errorf("%q cannot be a provisioner's name; use one like example.com/nfs", c.Name)
	}
	c.Logger = cmp.Or(c.Logger, slog.Default())
	volumes, err := catalog.Open(c.Server, c.Ganesha, c.Logger)
	if err != nil {
		return nil, err
	}
	p := assemble(c, volumes)
	c.Server.TrustAgents(p.nodes.keys.of)
	p.cluster.editCachedClaims(p.provisioning.headStart.mark)
	if c.RESTConfig != nil {
		if err := p.addSnapshots(c.RESTConfig); err != nil {
			return nil, err
		}
	}
	if c.Metrics != nil {
		err = p.provisioning.registerMetrics(c.Metrics)
	}
	return p, err
}

func assemble(c Config, volumes *catalog.Catalog) *Provisioner {
	cluster := newCluster(c.Client, c.Logger)
	self := &identity{
		provisioner: c.Name,
		servesNFS4:  c.Server.ServesNFS4(),
		disk:        volumes.Identity(),
		locator:     &locator{Location: c.Location, client: c.Client},
	}
	disk := disk{dir: c.Server.Dir(), catalog: volumes, events: cluster.events}
	habits := habitsOf(volumes)
	sources := &sources{cluster: cluster}
	p := &Provisioner{
		log:       c.Logger,
		catalog:   volumes,
		cluster:   cluster,
		access:    access{client: c.Client, namespace: c.Location.Namespace, log: c.Logger},
		grower:    &grower{cluster: cluster, catalog: volumes, disk: disk},
		auditor:   &auditor{cluster: cluster, catalog: volumes, self: self, log: c.Logger},
		nodes:     newNodeWatch(c.Server, c.Server.StateDir(), c.Logger),
		consumers: &consumers{cluster: cluster, catalog: volumes, log: c.Logger},
		peers:     &peers{cluster: cluster, self: self, disk: disk, sources: sources},
		inventory: &inventory{client: c.Client, catalog: volumes, self: self, habits: habits},
	}
	p.attacher = &attacher{cluster: cluster, catalog: volumes, self: self, consumers: p.consumers}
	p.groupCheck = &groupCheck{cluster: cluster, catalog: volumes, consumers: p.consumers}
	p.provisioning = &provisioning{
		cluster:      cluster,
		catalog:      volumes,
		self:         self,
		disk:         disk,
		habits:       habits,
		headStart:    &headStart{cluster: cluster, provisioner: c.Name},
		peers:        p.peers,
		sources:      sources,
		cloner:       newCloner(cluster, volumes),
		metrics:      metrics.New("nestfs"),
		maxVolumes:   c.MaxVolumes,
		realOwners:   c.Server.RealOwners(),
		makesDevices: c.Server.CanMakeDevices(),
	}
	if c.Pod != "" {
		self.server = c.Location.Namespace + "/" + c.Pod
		p.announcer = &announcer{
			client:    c.Client,
			pod:       c.Pod,
			self:      self,
			catalog:   volumes,
			disk:      disk,
			consumers: p.consumers,
			stranded:  &p.nodes.stranded,
			log:       c.Logger,
		}
	}
	return p
}

func (p *Provisioner) addSnapshots(config *rest.Config) error {
	config = rest.CopyConfig(config)
	config.ContentType = runtime.ContentTypeJSON // custom resources have no other
	client, err := snapclient.NewForConfig(config)
	if err != nil {
		return fmt.Errorf("make a client for snapshots: %w", err)
	}
	p.snapshotter = &snapshotter{
		cluster:  p.cluster,
		catalog:  p.catalog,
		self:     p.provisioning.self,
		contents: contentAPI{client},
		jobs:     newSnapshotJobs(),
		log:      p.log,
	}
	p.provisioning.sources.snapshots = client
	p.inventory.contents = &p.snapshotter.contents
	return nil
}

// Run serves claims until ctx ends.
func (p *Provisioner) Run(ctx context.Context) {
	ctx = logr.NewContextWithSlogLogger(ctx, p.log)
	self := p.provisioning.self
	p.cluster.events.start(ctx, p.cluster.client, self.provisioner)
	// Whatever the sweeper has not removed at a stop, the next process finds.
	go p.catalog.Sweep(ctx)
	if err := p.access.await(ctx, rights.Provisioning); err != nil {
		return
	}
	finalizers := p.provisioning.habits.usesFinalizers() && p.access.allows(ctx, rights.Finalizers)
	loop := p.provisioning.newLoop(ctx, finalizers)
	if err := p.cluster.start(ctx); err != nil {
		return
	}
	p.provisioning.headStart.enabled.Store(true)

	var parts sync.WaitGroup
	defer parts.Wait()
	onceAllowed := func(f rights.Feature, run func(context.Context)) {
		parts.Go(func() {
			if err := p.access.await(ctx, f); err == nil {
				run(ctx)
			}
		})
	}
	onceAllowed(rights.Block, p.attacher.run)
	onceAllowed(rights.Nodes, func(ctx context.Context) { p.nodes.run(ctx, p.cluster) })
	onceAllowed(rights.Consumers, p.consumers.watch)
	parts.Go(func() { p.grower.run(ctx) })
	parts.Go(func() { p.auditor.run(ctx) })
	parts.Go(func() { p.groupCheck.run(ctx) })
	if p.snapshotter != nil {
		parts.Go(func() {
			if err := p.snapshotter.awaitCRDs(ctx); err == nil {
				onceAllowed(rights.Snapshots, p.snapshotter.run)
			}
		})
	}
	sharesClaims := p.announcer != nil && p.access.allows(ctx, rights.Peers)
	if sharesClaims {
		p.peers.watch(ctx)
		parts.Go(func() { p.announcer.run(ctx) })
	}
	p.log.Info("provisioning", "provisioner", self.provisioner, "volumes", p.catalog.Len())
	loop.Run(ctx)
}

// Linger waits, while Run goes on, until no pod that uses our volumes is
// stopping, or until ctx ends. A drain stops pods and server together, and the
// pods cannot finish writing without the server.
func (p *Provisioner) Linger(ctx context.Context) { p.consumers.awaitStopping(ctx) }

// Snapshots lists the server's snapshots. It waits for neither the disk nor the API server.
func (p *Provisioner) Snapshots() []Volume { return p.inventory.listSnapshots() }

// Unserved lists the claims whose data is lost or cannot be opened. Like Snapshots, it does not wait.
func (p *Provisioner) Unserved() (claims []string) { return p.inventory.listUnserved() }

// Volumes lists the server's volumes and then its snapshots. It walks the volumes whose use is not yet known.
func (p *Provisioner) Volumes(ctx context.Context) ([]Volume, error) { return p.inventory.list(ctx) }

// Restore reserves a retained, archived or orphaned volume for a new claim,
// given as namespace/name, and returns that claim for the caller to create.
func (p *Provisioner) Restore(ctx context.Context, name, claim string) (*corev1.PersistentVolumeClaim, error) {
	return p.inventory.restore(ctx, name, claim)
}

// Purge deletes a volume that no claim has, with its data and its PV, or a snapshot that no content has.
func (p *Provisioner) Purge(ctx context.Context, name string) error {
	return p.inventory.purge(ctx, name)
}

// NodeOf returns the Node behind the client of a lock, or "".
func (p *Provisioner) NodeOf(client string) string { return p.nodes.nodeOf(client) }
