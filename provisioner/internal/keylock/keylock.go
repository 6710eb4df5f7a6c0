// Package keylock lets work on one volume wait for other work on that volume alone.
package keylock

import (
	"context"
	"sync"
)

// Locks holds one lock for each key. Its zero value is ready for use.
type Locks struct {
	mu        sync.Mutex
	heldByKey map[string]chan struct{}
}

// Lock takes a key's lock, unless ctx ends first, and returns its release.
func (l *Locks) Lock(ctx context.Context, key string) (unlock func(), err error) {
	for {
		l.mu.Lock()
		released, held := l.heldByKey[key]
		if !held {
			if l.heldByKey == nil {
				l.heldByKey = map[string]chan struct{}{}
			}
			l.heldByKey[key] = make(chan struct{})
			l.mu.Unlock()
			return func() { l.unlock(key) }, nil
		}
		l.mu.Unlock()
		select {
		case <-released:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (l *Locks) unlock(key string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.heldByKey[key])
	delete(l.heldByKey, key)
}
