//go:build linux

package provisioner

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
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
		o.ManagedFields = nil
		p.markHeadStart(o)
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
		o.ManagedFields, o.Status = nil, corev1.NodeStatus{}
	case metav1.Object:
		o.SetManagedFields(nil)
	}
	return obj, nil
}

// faithful keeps the provisioning library from adding the PVs that it is about
// to create to our cache, where they could hide what the API server has said.
type faithful struct{ cache.SharedIndexInformer }

func (f faithful) GetStore() cache.Store { return readOnlyStore{f.SharedIndexInformer.GetStore()} }

type readOnlyStore struct{ cache.Store }

func (readOnlyStore) Add(any) error { return nil }
