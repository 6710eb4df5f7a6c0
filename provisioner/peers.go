//go:build linux

package provisioner

import (
	"cmp"
	"context"
	"strconv"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	coordinationlisters "k8s.io/client-go/listers/coordination/v1"

	"github.com/nestfs/nestfs/provisioner/internal/lease"
	"github.com/nestfs/nestfs/provisioner/internal/names"
	"github.com/nestfs/nestfs/provisioner/internal/objects"
)

// leaseDuration is how long a server that has died is still given claims.
const leaseDuration = 15 * time.Second

// peers is what a server knows of the others that share its provisioner name.
//
// Whichever server sees a claim first writes the roomiest server's name on it,
// and a conflict settles a race. That only avoids waste: should two servers
// make a volume, just one PV can be created, and audit removes the other's.
type peers struct {
	leases coordinationlisters.LeaseLister // nil for a server on its own

	mu sync.Mutex
	// chosen holds our choices until the cache shows them, or a burst of claims
	// would all go to one server.
	chosen map[types.UID]string
}

func (p *Provisioner) serverName() string { return p.config.Location.Namespace + "/" + p.config.Pod }

func (p *Provisioner) watchPeers(ctx context.Context) {
	factory := informers.NewSharedInformerFactoryWithOptions(p.client, 0, informers.WithNamespace(p.config.Location.Namespace),
		informers.WithTweakListOptions(func(o *metav1.ListOptions) { o.LabelSelector = lease.Selector(names.RoleServer) }))
	p.peers.leases = factory.Coordination().V1().Leases().Lister()
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
}

// announce keeps our Lease, from which peers, the chart's guards and doctor read.
func (p *Provisioner) announce(ctx context.Context) {
	account := ""
	bounded, cancel := context.WithTimeout(ctx, leaseDuration/3)
	if me, err := p.client.AuthenticationV1().SelfSubjectReviews().Create(bounded, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{}); err == nil {
		account = me.Status.UserInfo.Username
	}
	cancel()
	lease.Holder{
		Client: p.client.CoordinationV1().Leases(p.config.Location.Namespace), Name: p.config.Pod,
		Identity: p.serverName(), Role: names.RoleServer, Poll: time.Second, Duration: leaseDuration, Log: p.log,
		Annotations: func() map[string]string {
			all, _ := p.consumers()
			here := cmp.Or(p.located.Load(), &endpoint{host: p.config.Location.Host})
			return map[string]string{
				names.Address: here.host, names.Service: p.config.Location.Service,
				names.Provisioner: p.config.Name, names.Account: account, names.Consumers: objects.Some(all),
				names.DiskSize: strconv.FormatInt(p.diskSize(), 10), names.Volumes: strconv.Itoa(p.catalog.Len()),
				names.StrandedLocks: p.stranded.annotation(),
			}
		},
	}.Run(ctx)
}

// disks returns the disk size of each server that is alive.
func (p *Provisioner) disks() map[string]int64 {
	disks := map[string]int64{p.serverName(): p.diskSize()}
	leases, _ := p.peers.leases.List(labels.Everything()) // a cache cannot fail
	for _, l := range leases {
		if server, alive := lease.Holding(l); alive && l.Annotations[names.Provisioner] == p.config.Name {
			disks[server], _ = strconv.ParseInt(l.Annotations[names.DiskSize], 10, 64)
		}
	}
	return disks
}

// owns reports whether this server is to provision a claim, choosing an owner
// if it has none that is alive.
func (p *Provisioner) owns(ctx context.Context, claim *corev1.PersistentVolumeClaim) bool {
	if p.peers.leases == nil {
		return true
	}
	if source, err := p.sourceOf(claim); err == nil && source.Annotations[names.ProvisionedBy] == p.config.Name {
		return p.answersFor(ctx, source)
	}
	disks := p.disks()
	owner := claim.Annotations[names.Server]
	if _, alive := disks[owner]; alive || len(disks) == 1 {
		return owner == p.serverName() || len(disks) == 1
	} else if _, err := p.volumes.Get("pvc-" + string(claim.UID)); err == nil {
		return false // its owner died after making the PV
	}
	claim = claim.DeepCopy()
	delete(claim.Annotations, seenAt)
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, names.Server, p.roomiest(disks, claim))
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	_, err := p.client.CoreV1().PersistentVolumeClaims(claim.Namespace).Update(ctx, claim, metav1.UpdateOptions{})
	if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		p.events.warn(claim, "ProvisioningFailed", "Cannot choose a server for the claim: "+err.Error())
	}
	return false // the update brings the claim round again
}

// roomiest picks the server whose disk exceeds its claims by the most.
func (p *Provisioner) roomiest(room map[string]int64, claim *corev1.PersistentVolumeClaim) (best string) {
	p.peers.mu.Lock()
	defer p.peers.mu.Unlock()
	charge := func(server string, size int64) {
		if _, alive := room[server]; alive {
			room[server] -= min(size, maxSize)
		}
	}
	volumes, _ := p.volumes.List(labels.Everything())
	made := make(map[string]bool, len(volumes))
	for _, pv := range volumes {
		made[pv.Name] = true
		charge(pv.Annotations[names.Server], pv.Spec.Capacity.Storage().Value())
	}
	claims, _ := p.claims.List(labels.Everything())
	chosen := map[types.UID]string{}
	for _, c := range claims {
		if c.UID == claim.UID || c.Spec.VolumeName != "" || made["pvc-"+string(c.UID)] {
			continue
		}
		server, annotated := c.Annotations[names.Server]
		if ours, ok := p.peers.chosen[c.UID]; ok && !annotated {
			server, chosen[c.UID] = ours, ours
		}
		charge(server, c.Spec.Resources.Requests.Storage().Value())
	}
	for server := range room {
		if best == "" || room[server] > room[best] || room[server] == room[best] && server < best {
			best = server
		}
	}
	chosen[claim.UID], p.peers.chosen = best, chosen
	return best
}
