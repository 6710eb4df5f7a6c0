//go:build linux

package provisioner

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/nestfs/nestfs/provisioner/internal/names"
	"github.com/nestfs/nestfs/provisioner/internal/objects"
)

func backoff[T comparable]() workqueue.TypedRateLimiter[T] {
	return workqueue.NewTypedItemExponentialFailureRateLimiter[T](200*time.Millisecond, resync)
}

// reconcile calls step with the key of each object that changes, and again if
// it fails, until ctx ends. Objects whose key is "" are passed over.
func reconcile[T metav1.Object](ctx context.Context, p *Provisioner, informer cache.SharedIndexInformer,
	keyOf func(T) string, step func(context.Context, string) error, initial ...string,
) {
	queue := workqueue.NewTypedRateLimitingQueue(backoff[string]())
	context.AfterFunc(ctx, queue.ShutDown)
	enqueue := func(obj any) {
		if last, ok := obj.(cache.DeletedFinalStateUnknown); ok {
			obj = last.Obj
		}
		if object, ok := obj.(T); ok {
			if key := keyOf(object); key != "" {
				queue.Add(key)
			}
		}
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: enqueue, DeleteFunc: enqueue, UpdateFunc: func(_, obj any) { enqueue(obj) },
	})
	if err != nil || !p.startInformers(ctx, informer) {
		return // either way, ctx has ended
	}
	for _, key := range initial {
		queue.Add(key)
	}
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for key, done := queue.Get(); !done; key, done = queue.Get() {
				bounded, cancel := context.WithTimeout(ctx, apiTimeout)
				if err := step(bounded, key); err == nil {
					queue.Forget(key)
				} else if ctx.Err() == nil {
					p.log.Warn("a step failed, and will be tried again", "object", key, "error", err)
					queue.AddRateLimited(key)
				}
				cancel()
				queue.Done(key)
			}
		})
	}
	wg.Wait()
}

// forCache drops what we never read from the objects that we cache.
func (p *Provisioner) forCache(obj any) (any, error) {
	switch o := obj.(type) {
	case *corev1.PersistentVolumeClaim:
		if o.ManagedFields = nil; p.headedOurWay(o) {
			metav1.SetMetaDataAnnotation(&o.ObjectMeta, names.StorageProvisioner, p.config.Name)
		}
	case *corev1.Pod:
		pod := &corev1.Pod{Spec: corev1.PodSpec{NodeName: o.Spec.NodeName}, Status: corev1.PodStatus{Phase: o.Status.Phase}}
		pod.Namespace, pod.Name, pod.ResourceVersion, pod.DeletionTimestamp = o.Namespace, o.Name, o.ResourceVersion, o.DeletionTimestamp
		for _, v := range o.Spec.Volumes {
			if v.PersistentVolumeClaim != nil || v.Ephemeral != nil {
				pod.Spec.Volumes = append(pod.Spec.Volumes, v)
			}
		}
		return pod, nil
	case *corev1.Node:
		o.ManagedFields, o.Status = nil, corev1.NodeStatus{Addresses: o.Status.Addresses}
	case metav1.Object:
		o.SetManagedFields(nil)
	}
	return obj, nil
}

// headedOurWay reports whether Kubernetes is sure to hand us a claim, as it has
// no PV to bind it to. It does that for only twenty claims a second, so we
// start without waiting to be told.
func (p *Provisioner) headedOurWay(claim *corev1.PersistentVolumeClaim) bool {
	name := claim.Spec.StorageClassName
	if !p.synced.Load() || name == nil || claim.Spec.VolumeName != "" || objects.Provisioner(claim) != "" {
		return false
	}
	class, err := p.classes.Get(*name)
	if err != nil || class.Provisioner != p.config.Name || class.VolumeBindingMode == nil || *class.VolumeBindingMode != storagev1.VolumeBindingImmediate {
		return false
	}
	volumes, _ := p.volumes.List(labels.Everything()) // a cache cannot fail
	return !slices.ContainsFunc(volumes, func(pv *corev1.PersistentVolume) bool {
		if ref := pv.Spec.ClaimRef; ref != nil {
			return ref.Namespace == claim.Namespace && ref.Name == claim.Name
		}
		return pv.Spec.StorageClassName == *name
	})
}

// faithful keeps the provisioning library from adding the PVs that it is about
// to create to our cache, where they could hide what the API server has said.
type faithful struct{ cache.SharedIndexInformer }

func (f faithful) GetStore() cache.Store { return readOnlyStore{f.SharedIndexInformer.GetStore()} }

type readOnlyStore struct{ cache.Store }

func (readOnlyStore) Add(any) error { return nil }
