//go:build linux

package node

import (
	"context"
	"path/filepath"

	"github.com/nestfs/nestfs/provisioner/internal/deadnode"
	"github.com/nestfs/nestfs/provisioner/internal/names"
)

// Rescued says what Rescue found.
type Rescued struct {
	// Mounts were hung. Whatever had been written to them but not synced is lost.
	Mounts []string
	// Processes are the names of the programs that waited on them.
	Processes []string
	// Volumes are the Block volumes whose loop devices were left.
	Volumes []string
}

// Rescue runs on a host, as root. It frees the hung mounts and the loop devices
// of nested nodes that have died, and leaves live nodes alone.
func Rescue(ctx context.Context) (Rescued, error) {
	remains, err := deadnode.Find()
	if err != nil {
		return Rescued{}, err
	}
	r := Rescued{Mounts: remains.Mounts, Processes: remains.Processes}
	for _, l := range remains.Loops {
		volume, _ := names.ImageVolume(filepath.Base(l.File))
		r.Volumes = append(r.Volumes, volume)
	}
	return r, remains.Free(ctx)
}
