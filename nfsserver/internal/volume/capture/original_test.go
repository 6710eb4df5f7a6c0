//go:build linux

package capture

import (
	"math/rand/v2"
	"testing"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
)

func TestSpans(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		var set spans
		var member [64]bool
		for range 12 {
			s := disk.Span{Offset: random.Int64N(56), Length: 1 + random.Int64N(8)}
			want := disk.Span{Offset: s.Offset, Length: 0}
			for ; want.Offset < s.End() && member[want.Offset]; want.Offset++ {
			}
			for ; want.End() < s.End() && !member[want.End()]; want.Length++ {
			}
			if got := set.firstGap(s); got != want && (got.Length > 0 || want.Length > 0) {
				t.Fatalf("the first gap of %v in %v: got %v, want %v", s, set, got, want)
			}
			set.add(s)
			for i := s.Offset; i < s.End(); i++ {
				member[i] = true
			}
		}
	}
}
