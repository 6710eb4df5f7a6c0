//go:build linux

package clock

import (
	"testing"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/test/must"
)

func TestChangesWithinOneTickHaveVersionsOfTheirOwn(t *testing.T) {
	var vs versions
	ctime := inode.Time{Sec: 1}
	seen := map[uint64]bool{}
	for range 3 {
		vs.bump(7)
		seen[vs.Version(7, ctime)] = true
	}
	last := vs.Version(7, ctime)
	for ino := range uint64(maxVersioned) {
		vs.bump(100 + ino)
	}
	must.Equal(t, "after other files have changed", vs.Version(7, ctime), last)
	for ino := range uint64(2 * maxVersioned) {
		vs.bump(100 + ino)
	}
	must.Equal(t, "counts that are kept", len(vs.recent)+len(vs.older) <= 2*maxVersioned, true)
	seen[vs.Version(7, ctime)] = true
	must.Equal(t, "versions, with the one for a count that was forgotten", len(seen), 4)
}

func TestAChangesMissesNoChange(t *testing.T) {
	var c Changes
	c.Touch(7)
	between := c.Now()
	c.Touch(8)
	must.Equal(t, "a change before the moment", c.TouchedSince(7, between), false)
	must.Equal(t, "a change after it", c.TouchedSince(8, between), true)
	must.Equal(t, "its version differs", c.Version(8, inode.Time{}) != c.Version(9, inode.Time{}), true)
}
