//go:build linux

package nfsserver

import (
	"testing"

	"github.com/nestfs/nestfs/nfsserver/internal/volume"
	"github.com/nestfs/nestfs/test/must"
)

// Volumes' records and PVs keep the word that their class had.
func TestAVolumeIsStrictUnlessItSaysNone(t *testing.T) {
	for stored, want := range map[Durability]volume.Durability{
		"": volume.Strict, "standard": volume.Strict, "strict": volume.Strict, "none": volume.None,
	} {
		f := serve(t, &fixture{volume: VolumeConfig{Durability: stored}})
		must.Equal(t, "durability "+string(stored), f.served.store.Durability(), want)
	}
}
