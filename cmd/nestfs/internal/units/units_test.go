//go:build linux

package units

import (
	"math"
	"testing"

	"github.com/nestfs/nestfs/nfsserver"
)

func TestBytes(t *testing.T) {
	for n, want := range map[int64]string{
		0: "0", 1023: "1023", 1024: "1Ki", 1536: "1.5Ki",
		100<<20 + 300<<10: "100Mi", 10 << 30: "10Gi", math.MaxInt64: "8Ei",
	} {
		if got := Bytes(n); got != want {
			t.Errorf("%d is %s, want %s", n, got, want)
		}
	}
}

func TestRange(t *testing.T) {
	for want, l := range map[string]nfsserver.Lock{
		"exclusive, whole file": {Exclusive: true},
		"shared, from byte 5":   {Offset: 5},
		"shared, bytes 0-0":     {Length: 1},
		"exclusive, bytes 5-14": {Exclusive: true, Offset: 5, Length: 10},
	} {
		if got := Range(l); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
