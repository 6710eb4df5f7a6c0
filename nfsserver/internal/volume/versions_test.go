//go:build linux

package volume

import (
	"testing"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/check"
)

func TestChangesWithinOneTickHaveVersionsOfTheirOwn(t *testing.T) {
	var vs versions
	ctime := inode.Time{Sec: 1}
	seen := map[uint64]bool{}
	for range 3 {
		vs.bump(7)
		seen[vs.of(7, ctime)] = true
	}
	last := vs.of(7, ctime)
	for ino := range uint64(maxVersioned) {
		vs.bump(100 + ino)
	}
	check.Equal(t, "after other files have changed", vs.of(7, ctime), last)
	for ino := range uint64(2 * maxVersioned) {
		vs.bump(100 + ino)
	}
	check.Equal(t, "counts that are kept", len(vs.recent)+len(vs.older) <= 2*maxVersioned, true)
	seen[vs.of(7, ctime)] = true
	check.Equal(t, "versions, with the one for a count that was forgotten", len(seen), 4)
}
