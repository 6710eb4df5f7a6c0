package kubeapi

import (
	"context"
	"log/slog"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

const reconcileWorkers = 4

// Backoff paces the tries at a step that fails.
func Backoff[T comparable]() workqueue.TypedRateLimiter[T] {
	return workqueue.NewTypedItemExponentialFailureRateLimiter[T](200*time.Millisecond, Resync)
}

// A Reconciler calls Step with the key of each object that changes, and again
// if it fails. Its queue holds each key once.
type Reconciler[T metav1.Object] struct {
	Informer cache.SharedIndexInformer
	KeyOf    func(T) string // "" passes the object over
	Step     func(ctx context.Context, key string) error
	// Initial are keys whose objects may have gone while the server was down.
	Initial []string
	// ExtraKeys, if not nil, brings the keys of objects for which something else has changed.
	ExtraKeys <-chan string
}

// Run returns once ctx has ended.
func (r Reconciler[T]) Run(ctx context.Context, c *Cluster) {
	queue := workqueue.NewTypedRateLimitingQueue(Backoff[string]())
	context.AfterFunc(ctx, queue.ShutDown)
	if _, err := r.Informer.AddEventHandler(r.handler(queue)); err != nil {
		return // the informer has stopped, so ctx has ended
	}
	if err := c.Fill(ctx, r.Informer.HasSynced); err != nil {
		return
	}
	for _, key := range r.Initial {
		queue.Add(key)
	}
	var workers sync.WaitGroup
	for range reconcileWorkers {
		workers.Go(func() { r.work(ctx, queue, c.Log) })
	}
	for ctx.Err() == nil {
		select {
		case key := <-r.ExtraKeys:
			queue.Add(key)
		case <-ctx.Done():
		}
	}
	workers.Wait()
}

func (r Reconciler[T]) handler(queue workqueue.TypedInterface[string]) cache.ResourceEventHandler {
	enqueue := func(obj any) {
		if last, ok := obj.(cache.DeletedFinalStateUnknown); ok {
			obj = last.Obj
		}
		object, ok := obj.(T)
		if !ok {
			return
		}
		if key := r.KeyOf(object); key != "" {
			queue.Add(key)
		}
	}
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    enqueue,
		UpdateFunc: func(_, obj any) { enqueue(obj) },
		DeleteFunc: enqueue,
	}
}

func (r Reconciler[T]) work(ctx context.Context, queue workqueue.TypedRateLimitingInterface[string], log *slog.Logger) {
	for {
		key, shutDown := queue.Get()
		if shutDown {
			return
		}
		bounded, cancel := context.WithTimeout(ctx, APITimeout)
		err := r.Step(bounded, key)
		cancel()
		if err == nil {
			queue.Forget(key)
		} else if ctx.Err() == nil {
			log.Warn("a step failed, and will be tried again", "object", key, "error", err)
			queue.AddRateLimited(key)
		}
		queue.Done(key)
	}
}
