//go:build linux

package provisioner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"

	"github.com/nestfs/nestfs/nfsserver"
	"github.com/nestfs/nestfs/nfsserver/statefile"
	"github.com/nestfs/nestfs/provisioner/internal/names"
)

const nodesFormat = 1

// A lockServer is the part of an [nfsserver.Server] that holds clients' locks.
type lockServer interface {
	Locks() []nfsserver.Lock
	ReleaseLocks(client string) int
}

// A nodeWatch frees the locks of nodes that are deleted or marked out of service.
// One that is merely not ready may still be writing, and keeps them. One that
// restarts says so itself, since only it knows when its new locks begin. The
// watch tells the server by which key it may know that node.
type nodeWatch struct {
	server   lockServer
	path     string
	log      *slog.Logger
	nodes    corelisters.NodeLister // once it runs
	stranded strandedLocks
	keys     agentKeys

	mu         sync.Mutex
	hostByNode map[string]string
	// saved is hostByNode as it is on disk, for the nodes that go while we are down.
	saved map[string]string
}

func newNodeWatch(server lockServer, stateDir string, log *slog.Logger) *nodeWatch {
	return &nodeWatch{
		server:     server,
		path:       filepath.Join(stateDir, "nodes.json"),
		log:        log,
		hostByNode: map[string]string{},
	}
}

func (w *nodeWatch) run(ctx context.Context, c *cluster) {
	known, err := w.load()
	if err != nil {
		w.log.Error("the locks of nodes that are gone will not be freed", "error", err)
		return
	}
	nodes := c.informers.Core().V1().Nodes()
	w.nodes = nodes.Lister()
	reconciler[*corev1.Node]{
		informer: nodes.Informer(),
		keyOf:    (*corev1.Node).GetName,
		step:     w.check,
		initial:  known,
	}.run(ctx, c)
}

// load returns the nodes that the last process knew.
func (w *nodeWatch) load() ([]string, error) {
	saved, err := statefile.Load[map[string]string](w.path, nodesFormat)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.saved = saved
	maps.Copy(w.hostByNode, saved)
	return slices.Collect(maps.Keys(saved)), nil
}

// check acts on one node. It fails for as long as the disk lacks any node's change.
func (w *nodeWatch) check(_ context.Context, name string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if node, err := w.nodes.Get(name); err == nil {
		w.checkPresent(node)
	} else {
		w.checkDeleted(name)
	}
	if maps.Equal(w.hostByNode, w.saved) {
		return nil
	}
	if err := statefile.Save(w.path, nodesFormat, w.hostByNode); err != nil {
		return fmt.Errorf("record the nodes' host names: %w", err)
	}
	w.saved = maps.Clone(w.hostByNode)
	return nil
}

func (w *nodeWatch) checkPresent(node *corev1.Node) {
	host := hostName(node, w.hostByNode[node.Name])
	w.hostByNode[node.Name] = host
	w.keys.set(node.Name, host, names.AgentKey(nodeID(node, names.FileDriver), host))
	if hasTaint(node, corev1.TaintNodeOutOfService) && !w.isInService(host) {
		w.release(host, "is out of service")
	}
	w.stranded.recount(node, host, w.server)
}

func (w *nodeWatch) checkDeleted(name string) {
	host, known := w.hostByNode[name]
	if _, stillOnDisk := w.saved[name]; !known && stillOnDisk {
		return // its locks were freed, and this is only another try at saving that
	}
	delete(w.hostByNode, name)
	w.stranded.forget(name)
	w.keys.set(name, host, "")
	host = cmp.Or(host, name)
	if !w.isInService(host) {
		w.release(host, "was deleted")
	}
}

// isInService reports whether any Node that may be writing has a host name. It may be
// a namesake, or have replaced a Node of another name on the same machine.
func (w *nodeWatch) isInService(host string) bool {
	return slices.ContainsFunc(listAll(w.nodes.List), func(node *corev1.Node) bool {
		return hostName(node, w.hostByNode[node.Name]) == host && !hasTaint(node, corev1.TaintNodeOutOfService)
	})
}

// nodeOf returns the Node that has a host name, or "".
func (w *nodeWatch) nodeOf(host string) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, node := range slices.Sorted(maps.Keys(w.hostByNode)) {
		if w.hostByNode[node] == host {
			return node
		}
	}
	return ""
}

func (w *nodeWatch) release(host, why string) {
	if n := w.server.ReleaseLocks(host); n > 0 {
		w.log.Info("freed the locks of a node that "+why, "client", host, "locks", n)
	}
}

func hasTaint(node *corev1.Node, keys ...string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return slices.Contains(keys, t.Key) })
}

// hostName returns the name on a node's locks, which need not be the Node's.
// The agent tells it, but kubelet withdraws that while the agent is down.
func hostName(node *corev1.Node, known string) string {
	return cmp.Or(nodeID(node, names.BlockDriver), known, node.Name)
}

func nodeID(node *corev1.Node, driver string) string {
	var idByDriver map[string]string
	_ = json.Unmarshal([]byte(node.Annotations[names.NodeIDs]), &idByDriver) // it is absent without an agent
	return idByDriver[driver]
}
