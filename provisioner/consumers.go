//go:build linux

package provisioner

import (
	"context"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/nestfs/nestfs/provisioner/internal/catalog"
	"github.com/nestfs/nestfs/provisioner/internal/objects"
)

func (p *Provisioner) watchPods(ctx context.Context) {
	pods := p.informers.Core().V1().Pods()
	if p.startInformers(ctx, pods.Informer()) {
		p.pods.Store(new(pods.Lister()))
	}
}

// consumers returns the pods that use our volumes, and those of them that are stopping.
func (p *Provisioner) consumers() (all, stopping []string) {
	lister := p.pods.Load()
	if lister == nil {
		return nil, nil
	}
	ours := func(key string) bool {
		namespace, name, _ := strings.Cut(key, "/")
		claim, err := p.claims.PersistentVolumeClaims(namespace).Get(name)
		if err != nil {
			return false
		}
		v, _ := p.catalog.Get(claim.Spec.VolumeName)
		return v.Served
	}
	pods, _ := (*lister).List(labels.Everything()) // a cache cannot fail
	for _, pod := range pods {
		if name := pod.Namespace + "/" + pod.Name; slices.ContainsFunc(objects.Claims(pod), ours) {
			if all = append(all, name); pod.DeletionTimestamp != nil {
				stopping = append(stopping, name)
			}
		}
	}
	slices.Sort(all)
	return all, stopping
}

// onlyReads reports whether a node has pods with a claim, all of them read-only.
func (p *Provisioner) onlyReads(node string, claim catalog.Claim) (only bool) {
	lister := p.pods.Load()
	if lister == nil {
		return false
	}
	pods, _ := (*lister).Pods(claim.Namespace).List(labels.Everything()) // a cache cannot fail
	for _, pod := range pods {
		for _, v := range pod.Spec.Volumes {
			if use := v.PersistentVolumeClaim; use != nil && use.ClaimName == claim.Name && pod.Spec.NodeName == node {
				if only = use.ReadOnly; !only {
					return false
				}
			}
		}
	}
	return only
}

// Linger waits, while Run goes on, until no pod that uses our volumes is
// stopping, or until ctx ends. A drain stops pods and server together, and the
// pods cannot finish writing without the server.
func (p *Provisioner) Linger(ctx context.Context) {
	if all, _ := p.consumers(); len(all) == 0 {
		return
	}
	// The first pause lets their evictions catch up with ours.
	for said := false; sleep(ctx, time.Second); said = true {
		_, stopping := p.consumers()
		if len(stopping) == 0 {
			return
		} else if !said {
			p.log.Info("serving until the pods that are stopping have gone", "pods", objects.Some(stopping))
		}
	}
}
