//go:build linux

package provisioner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/nestfs/nestfs/nfsserver/statefile"
	"github.com/nestfs/nestfs/provisioner/internal/names"
)

const nodesFormat = 1

// nodeWatch frees the locks of nodes that are deleted or marked out of service.
// One that is merely not ready may still be writing, and keeps them. One that
// restarts says so itself, since only it knows when its new locks begin.
type nodeWatch struct {
	*Provisioner
	path string

	mu sync.Mutex
	// hostByNode is kept on disk, for the nodes that go while we are down.
	hostByNode map[string]string
}

func (p *Provisioner) runNodeWatch(ctx context.Context) {
	w := &nodeWatch{Provisioner: p, path: filepath.Join(p.config.Server.StateDir(), "nodes.json"), hostByNode: map[string]string{}}
	saved, err := statefile.Load[map[string]string](w.path, nodesFormat)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		p.log.Error("the locks of nodes that are gone will not be freed", "error", err)
		return
	}
	maps.Copy(w.hostByNode, saved)
	reconcile(ctx, p, p.informers.Core().V1().Nodes().Informer(), (*corev1.Node).GetName, w.check, slices.Collect(maps.Keys(saved))...)
}

func (w *nodeWatch) check(_ context.Context, name string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	next := maps.Clone(w.hostByNode)
	node, err := w.informers.Core().V1().Nodes().Lister().Get(name)
	if err != nil {
		delete(next, name)
		w.stranded.forget(name)
		// A node may have been replaced by one with another name on the same machine.
		if host := w.hostByNode[name]; !slices.Contains(slices.Collect(maps.Values(next)), host) {
			w.release(cmp.Or(host, name), "was deleted")
		}
	} else {
		next[name] = hostName(node, next[name])
		if slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeOutOfService }) {
			w.release(next[name], "is out of service")
		}
		w.stranded.recount(node, next[name], w.config.Server)
	}
	if maps.Equal(next, w.hostByNode) {
		return nil
	}
	w.hostByNode = next
	return statefile.Save(w.path, nodesFormat, next)
}

func (w *nodeWatch) release(host, why string) {
	if n := w.config.Server.ReleaseLocks(host); n > 0 {
		w.log.Info("freed the locks of a node that "+why, "client", host, "locks", n)
	}
}

// hostName returns the name on a node's locks, which need not be the Node's.
// The agent tells it, but kubelet withdraws that while the agent is down.
func hostName(node *corev1.Node, known string) string {
	var idByDriver map[string]string
	_ = json.Unmarshal([]byte(node.Annotations[names.NodeIDs]), &idByDriver) // it is absent without an agent
	return cmp.Or(idByDriver[names.Driver], known, node.Name)
}
