package transfer

import (
	"bytes"
	"cmp"
	"context"
	"iter"
	"sync"
	"sync/atomic"
	"syscall"
)

const (
	// A run of zeros that fills blocks of this size becomes a hole.
	blockSize = 4096
	// Past maxExtents, the rest of a file is read as if it had no holes.
	maxExtents = 16384
)

type extent struct{ offset, length int64 }

func (e extent) end() int64 { return e.offset + e.length }

func wholeFile(size int64) []extent { return []extent{{0, size}} }

// findExtents calls next for each range of data. That returns ENXIO past the last.
func findExtents(size int64, next func(from int64) (extent, error)) (found []extent, _ error) {
	for at := int64(0); at < size; {
		if len(found) == maxExtents {
			return append(found, extent{at, size - at}), nil
		}
		e, err := next(at)
		if err == syscall.ENXIO || err == nil && e.offset >= size {
			break
		} else if err != nil {
			return nil, err
		}
		// GNU tar takes each range to fill whole blocks of an archive, and other readers do not.
		start, end := e.offset&^(tarBlock-1), e.end()+int64(len(padding(e.end())))
		e = extent{start, min(end, size) - start}
		found, at = append(found, e), e.end()
	}
	return found, nil
}

// pieces cuts extents into the ranges of chunks.
func pieces(extents []extent) iter.Seq[extent] {
	return func(yield func(extent) bool) {
		for _, e := range extents {
			for at := e.offset; at < e.end(); at += chunkSize {
				if !yield(extent{at, min(chunkSize, e.end()-at)}) {
					return
				}
			}
		}
	}
}

// A chunk is some of a file's data.
type chunk struct {
	offset int64
	data   []byte
	pooled *[chunkSize]byte
}

var chunkPool = sync.Pool{New: func() any { return new([chunkSize]byte) }}

func newChunk(e extent) chunk {
	if e.length <= smallFile {
		return chunk{offset: e.offset, data: make([]byte, e.length)}
	}
	pooled := chunkPool.Get().(*[chunkSize]byte)
	return chunk{e.offset, pooled[:e.length], pooled}
}

func (c chunk) free() {
	if c.pooled != nil {
		chunkPool.Put(c.pooled)
	}
}

var zeros [blockSize]byte

// runs yields the chunk's data, leaving out whole blocks of zeros.
func (c chunk) runs(yield func(offset int64, data []byte) bool) {
	start := 0
	for at := 0; at < len(c.data); {
		end := min(len(c.data), at+blockSize-int((c.offset+int64(at))%blockSize))
		if bytes.Equal(c.data[at:end], zeros[:]) {
			if start < at && !yield(c.offset+int64(start), c.data[start:at]) {
				return
			}
			start = end
		}
		at = end
	}
	if start < len(c.data) {
		yield(c.offset+int64(start), c.data[start:])
	}
}

// readAll passes on all of a content's data.
func readAll(c content, take func(chunk) error) error {
	extents, err := c.extents()
	if err != nil {
		return err
	}
	return c.read(extents, take)
}

// inMemory is a small file's content.
type inMemory []byte

func readWhole(c content, size int64) (inMemory, error) {
	var whole inMemory
	err := c.read(wholeFile(size), func(only chunk) error {
		whole = only.data
		return nil
	})
	return whole, err
}

func (m inMemory) extents() ([]extent, error) { return wholeFile(int64(len(m))), nil }

func (m inMemory) read(_ []extent, take func(chunk) error) error { return take(chunk{data: m}) }

// counted counts what is read, and ends the reading when ctx ends.
type counted struct {
	content
	ctx   context.Context
	bytes *atomic.Int64
}

func (c counted) read(extents []extent, take func(chunk) error) error {
	return c.content.read(extents, func(next chunk) error {
		c.bytes.Add(int64(len(next.data)))
		return cmp.Or(take(next), c.ctx.Err())
	})
}
