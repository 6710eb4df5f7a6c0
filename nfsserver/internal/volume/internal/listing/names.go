//go:build linux

package listing

import (
	"cmp"
	"slices"
	"sort"
	"strings"
	"sync/atomic"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/clock"
)

// FirstCookie is the least that a name can have. Cookies 0 to 2 are the start, "." and "..".
const FirstCookie = 3

// cookieOf depends on the name alone, so a listing can be resumed after any
// change and any restart. It fits a signed offset.
func cookieOf(name string) uint64 { return max(disk.StableHash(name)>>1, FirstCookie) }

// A Name is one name in a listing.
type Name struct {
	Cookie uint64
	Name   string
	Cached atomic.Pointer[CachedEntry]
}

func newListedName(name string) *Name { return &Name{Cookie: cookieOf(name), Name: name} }

func compareListed(a, b *Name) int {
	if a.Cookie != b.Cookie {
		return cmp.Compare(a.Cookie, b.Cookie)
	}
	return strings.Compare(a.Name, b.Name)
}

// chunkSize is how many names a chunk starts with. It splits at twice that.
const chunkSize = 256

// sortedNames is a set of names in cookie order. It is kept in chunks, none of
// them empty, so that a change moves few names. The caller locks.
type sortedNames struct {
	chunks [][]*Name
	count  int
}

// sortNames takes over a slice, in which a name may be repeated.
func sortNames(names []*Name) sortedNames {
	slices.SortFunc(names, compareListed)
	names = slices.CompactFunc(names, func(a, b *Name) bool { return compareListed(a, b) == 0 })
	return sortedNames{slices.Collect(slices.Chunk(names, chunkSize)), len(names)}
}

// locate returns where a name is or belongs. There must be a chunk.
func (s *sortedNames) locate(n *Name) (chunk, i int, found bool) {
	chunk = sort.Search(len(s.chunks)-1, func(c int) bool { return compareListed(s.chunks[c+1][0], n) > 0 })
	i, found = slices.BinarySearchFunc(s.chunks[chunk], n, compareListed)
	return chunk, i, found
}

// put adds a name, or replaces its equal.
func (s *sortedNames) put(n *Name) {
	if s.count == 0 {
		*s = sortNames([]*Name{n})
		return
	}
	c, i, found := s.locate(n)
	if found {
		s.chunks[c][i] = n
		return
	}
	chunk := slices.Insert(s.chunks[c], i, n)
	s.chunks[c] = chunk
	s.count++
	if len(chunk) >= 2*chunkSize {
		s.chunks = slices.Replace(s.chunks, c, c+1, slices.Clone(chunk[:chunkSize]), slices.Clone(chunk[chunkSize:]))
	}
}

func (s *sortedNames) remove(n *Name) {
	if s.count == 0 {
		return
	}
	c, i, found := s.locate(n)
	if !found {
		return
	}
	s.chunks[c] = slices.Delete(s.chunks[c], i, i+1)
	s.count--
	if len(s.chunks[c]) == 0 {
		s.chunks = slices.Delete(s.chunks, c, c+1)
	}
}

// after fills an empty batch with the names that follow a cookie, up to its
// capacity and then as far as the cookies stay equal.
func (s *sortedNames) after(cookie uint64, batch []*Name) []*Name {
	if s.count == 0 || cookie+1 == 0 {
		return batch
	}
	room := cap(batch)
	c, i, _ := s.locate(&Name{Cookie: cookie + 1})
	for ; c < len(s.chunks); c, i = c+1, 0 {
		for _, n := range s.chunks[c][i:] {
			if len(batch) >= room && n.Cookie != batch[len(batch)-1].Cookie {
				return batch
			}
			batch = append(batch, n)
		}
	}
	return batch
}

// A CachedEntry serves for its epoch, unless we change the file.
type CachedEntry struct {
	inode.Entry
	Epoch  int64
	Moment clock.Moment // from before the attributes were read
}
