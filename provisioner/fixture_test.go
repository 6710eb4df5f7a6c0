//go:build linux

package provisioner

import (
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
)

// newStore returns a cache that the test fills itself.
func newStore() cache.Indexer {
	byNamespace := cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}
	return cache.NewIndexer(cache.MetaNamespaceKeyFunc, byNamespace)
}

// cachedCluster returns a cluster that is only its caches of claims and PVs.
func cachedCluster() (c *cluster, claims, volumes cache.Indexer) {
	claims, volumes = newStore(), newStore()
	return &cluster{
		claims:  corelisters.NewPersistentVolumeClaimLister(claims),
		volumes: corelisters.NewPersistentVolumeLister(volumes),
	}, claims, volumes
}
