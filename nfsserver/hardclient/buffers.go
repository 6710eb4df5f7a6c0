package hardclient

import (
	"context"
	"slices"
	"sync"

	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
)

// maxBuffered bounds the buffers of writes, from their copying until their commit.
const maxBuffered = 32 << 20

var (
	bufferSizes = [...]int{4 << 10, 16 << 10, 64 << 10, 256 << 10, rpc.MaxPayload}
	bufferPools [len(bufferSizes)]sync.Pool
)

// A buffer counts against the budget by its capacity, which is one of bufferSizes.
type buffer struct{ data []byte }

// takeBuffer returns an empty buffer with room for n bytes, or else the largest.
func (c *Client) takeBuffer(ctx context.Context, n int) (*buffer, error) {
	class, _ := slices.BinarySearch(bufferSizes[:], min(n, rpc.MaxPayload))
	size := bufferSizes[class]
	if !c.budget.TryAcquire(int64(size)) {
		c.hurryWrites()
		if c.budget.Acquire(ctx, int64(size)) != nil {
			return nil, context.Cause(ctx)
		}
	}
	if b, found := bufferPools[class].Get().(*buffer); found {
		return b, nil
	}
	return &buffer{make([]byte, 0, size)}, nil
}

func (c *Client) freeBuffer(b *buffer) {
	size := cap(b.data)
	b.data = b.data[:0]
	bufferPools[slices.Index(bufferSizes[:], size)].Put(b)
	c.budget.Release(int64(size))
}
