//go:build linux

package rpc

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

var bufferSizes = [...]int{20 << 10, 68 << 10, 260 << 10, maxRecord}

var bufferPools [len(bufferSizes)]sync.Pool

type buffer struct {
	data  []byte
	class int
}

// A budget hands out large buffers, up to maxBuffered bytes in all.
type budget struct {
	room    *semaphore.Weighted
	waiting atomic.Int32
}

func (b *budget) take(ctx context.Context, size int) (*buffer, error) {
	for class, n := range bufferSizes {
		if n < size {
			continue
		}
		if !b.room.TryAcquire(int64(n)) {
			b.waiting.Add(1)
			err := b.room.Acquire(ctx, int64(n))
			b.waiting.Add(-1)
			if err != nil {
				return nil, err
			}
		}
		if buf, ok := bufferPools[class].Get().(*buffer); ok {
			return buf, nil
		}
		return &buffer{make([]byte, n), class}, nil
	}
	return nil, fmt.Errorf("a record of %d bytes is over the limit of %d", size, maxRecord)
}

func (b *budget) give(buf *buffer) {
	n := len(buf.data)
	bufferPools[buf.class].Put(buf)
	b.room.Release(int64(n))
}
