//go:build linux

package listing

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/nestfs/nestfs/test/must"
)

func TestNamesThatShareACookieComeInOneBatch(t *testing.T) {
	s := sortNames([]*Name{{Cookie: 5}, {Cookie: 7, Name: "a"}, {Cookie: 7, Name: "b"}, {Cookie: 9}})
	for cookie, want := range map[uint64]int{0: 3, 5: 2, 6: 2, 7: 1, 9: 0, math.MaxUint64: 0} {
		must.Equal(t, fmt.Sprint("names after ", cookie), len(s.after(cookie, make([]*Name, 0, 2))), want)
	}
}

func TestSortedNamesAgreeWithASet(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var s sortedNames
	set := map[string]*Name{}
	for _, percentAdded := range []int{90, 50, 0, 90} {
		for range 30_000 {
			n := newListedName(fmt.Sprint(random.IntN(2000)))
			if random.IntN(100) < percentAdded {
				s.put(n)
				set[n.Name] = n
			} else {
				s.remove(n)
				delete(set, n.Name)
			}
		}
		var listed []*Name
		for batch := s.after(0, make([]*Name, 0, 100)); len(batch) > 0; {
			listed = append(listed, batch...)
			batch = s.after(batch[len(batch)-1].Cookie, batch[:0])
		}
		must.Equal(t, "the same names", slices.Equal(listed, slices.SortedFunc(maps.Values(set), compareListed)), true)
		must.Equal(t, "the count", s.count, len(set))
		for _, chunk := range s.chunks {
			must.Equal(t, "a chunk is neither empty nor large", len(chunk) > 0 && len(chunk) < 2*chunkSize, true)
		}
	}
}
