//go:build linux

package nfsserver

import "github.com/nestfs/nestfs/nfsserver/internal/volume/disk"

// A Disk is the file system of the data directory.
type Disk struct {
	// Missing says that the data directory is gone, or cannot be reached. The rest is then zero.
	Missing          bool
	Bytes, FreeBytes int64
}

// Disk looks at the data directory.
func (s *Server) Disk() Disk {
	disk, err := disk.CapacityOf(s.Dir())
	if err != nil || isGone(s.Dir()) {
		return Disk{Missing: true}
	}
	return Disk{Bytes: int64(disk.Bytes), FreeBytes: int64(disk.FreeBytes)}
}
