//go:build linux

package fusefs

import (
	"math"
	"testing"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/hardclient"
	"github.com/nestfs/nestfs/test/must"
)

func TestTheKernelsLockIsTranslated(t *testing.T) {
	for name, c := range map[string]struct {
		flags uint32
		asked fuse.FileLock
		owner string
		want  hardclient.Range
	}{
		"a range": {
			0, fuse.FileLock{Start: 5, End: 9, Typ: unix.F_WRLCK},
			"pa", hardclient.Range{First: 5, Last: 9, Exclusive: true},
		},
		"one to the end reaches past any": {
			0, fuse.FileLock{Start: 5, End: math.MaxInt64, Typ: unix.F_RDLCK},
			"pa", hardclient.Range{First: 5, Last: math.MaxUint64},
		},
		"flock's is its open file's, on all bytes": {
			fuse.LK_FLOCK, fuse.FileLock{Typ: unix.F_WRLCK},
			"fb", hardclient.Range{Last: math.MaxUint64, Exclusive: true},
		},
	} {
		got := lockOf(&fuse.LkIn{Owner: 0xa, Fh: 0xb, LkFlags: c.flags, Lk: c.asked})
		must.Equal(t, name, got, hardclient.Lock{Owner: c.owner, Range: c.want})
	}
}
