//go:build linux

package listing

import (
	"fmt"
	"testing"
	"time"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/clock"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/index"
	"github.com/nestfs/nestfs/test/must"
)

type testListings struct{ *Cache }

func newTestListings() *testListings {
	return &testListings{New(&clock.Clock{Now: time.Now})}
}

func (ls *testListings) add(size int) *Listing {
	l := ls.Start(nil, &index.Node{}, inode.Time{})
	ls.resize(l, size)
	return l
}

func (ls *testListings) has(l *Listing) bool { return ls.Get(l.dir, inode.Time{}, true) == l }

func TestDirectoriesThatAreListedInStepAllStayCached(t *testing.T) {
	for _, size := range []int{49_000, 51_000, 300_000, maxListedInUse / 2} {
		ls := newTestListings()
		a, b := ls.add(size), ls.add(size)
		must.Equal(t, fmt.Sprint("two of ", size, " stay"), ls.has(a) && ls.has(b), true)
	}
}

func TestTheCacheOfListingsKeepsToItsLimits(t *testing.T) {
	ls := newTestListings()
	finished, inUse := ls.add(maxListed/2), ls.add(maxListed/2)
	ls.Finish(finished)
	ls.add(1)
	must.Equal(t, "which stay past the lower limit", fmt.Sprint(ls.has(finished), ls.has(inUse)), "false true")
	huge := ls.add(2 * maxListedInUse)
	must.Equal(t, "which stay past the upper", fmt.Sprint(ls.has(inUse), ls.has(huge)), "false true")
	for range 2 * maxListings {
		ls.add(1)
	}
	must.Equal(t, "directories and names", [2]int{len(ls.byDir), ls.names}, [2]int{maxListings, maxListings})
}

func TestAttributesAreKeptForWhatIsListedAgainAndFits(t *testing.T) {
	ls := newTestListings()
	a, b := ls.add(maxListedWithAttrs), ls.add(1)
	keeps := func(l *Listing) bool { return ls.has(l) && l.KeepsAttrs.Load() }
	must.Equal(t, "at the first listing", keeps(a), false)
	ls.Finish(a)
	ls.Finish(b)
	must.Equal(t, "at the second", fmt.Sprint(keeps(a), keeps(b)), "true false")
	ls.resize(a, maxListedWithAttrs+1)
	must.Equal(t, "once it has grown", fmt.Sprint(keeps(a), ls.namesWithAttrs), "false 0")
}
