//go:build linux

package provisioner

import (
	"slices"
	"sync"
)

// agentKeys are the keys that Nodes give for their agents. The server asks for them
// while it answers a call, so they have a mutex that is never held for long.
type agentKeys struct {
	mu     sync.Mutex
	byNode map[string]hostKey
}

type hostKey struct{ host, key string }

// set notes a node's key, or that it gives none now.
func (a *agentKeys) set(node, host, key string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if key == "" {
		delete(a.byNode, node)
		return
	}
	if a.byNode == nil {
		a.byNode = map[string]hostKey{}
	}
	a.byNode[node] = hostKey{host, key}
}

// of returns the keys of the nodes that have a host name.
func (a *agentKeys) of(host string) (keys []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, k := range a.byNode {
		if k.host == host && !slices.Contains(keys, k.key) {
			keys = append(keys, k.key)
		}
	}
	return keys
}
