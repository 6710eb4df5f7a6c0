//go:build linux

package export

import (
	"net/netip"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

func TestOnlyAHandleThatWasEverGivenOutIsStale(t *testing.T) {
	ours, ancestor := HandleOf(ID{1}, inode.Ref{Ino: 2, Gen: 3}), Ancestor("/gone").Handle()
	ganeshas := append([]byte{0x43, 0, 0, 1, 17}, make([]byte, 17)...)
	for what, c := range map[string]struct {
		handle []byte
		want   error
	}{
		"of an export that has ended":    {ours[:], unix.ESTALE},
		"of an ancestor of nothing":      {ancestor[:], unix.ESTALE},
		"of Ganesha's":                   {ganeshas, unix.ESTALE},
		"of Ganesha's, padded":           {slices.Concat(ganeshas, []byte{0, 0}), unix.ESTALE},
		"that is empty":                  {nil, ErrBadHandle},
		"of no known format":             {slices.Concat([]byte{9}, ours[1:]), ErrBadHandle},
		"of ours, cut short":             {ours[:HandleSize-1], ErrBadHandle},
		"of ours, with more":             {slices.Concat(ours[:], []byte{0}), ErrBadHandle},
		"of an ancestor's, cut short":    {ancestor[:8], ErrBadHandle},
		"of Ganesha's, cut short":        {ganeshas[:21], ErrBadHandle},
		"of Ganesha's, with no length":   {ganeshas[:4], ErrBadHandle},
		"of Ganesha's, with a word more": {slices.Concat(ganeshas, make([]byte, 4)), ErrBadHandle},
	} {
		if _, _, err := new(Table).Enter(c.handle, netip.Addr{}); err != c.want {
			t.Errorf("a handle %s: got %v, want %v", what, err, c.want)
		}
	}
}
