//go:build linux

package volume

import "sync"

// A disk that refuses a write can still report this much free: the rest of the
// write did not fit, or the file system keeps some for itself.
const unusableRoom = 2 << 20

// fullDisks are the disks that have refused a write, and have not had ample
// room since. Volumes are thin, so only then does a disk's room bound theirs.
type fullDisks struct {
	mu      sync.Mutex
	devices map[uint64]bool
}

func (d *fullDisks) add(device uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.devices == nil {
		d.devices = map[uint64]bool{}
	}
	d.devices[device] = true
}

func (d *fullDisks) has(device uint64) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.devices[device]
}

// usable returns how much of a disk's free space can be counted on.
func (d *fullDisks) usable(device, free uint64) uint64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	if free > ampleRoom {
		delete(d.devices, device)
	} else if free <= unusableRoom && d.devices[device] {
		return 0
	}
	return free
}

func (v *Volume) diskIsNearlyFull() bool {
	whole, err := v.diskCapacity()
	return err == nil && whole.FreeBytes <= unusableRoom
}

func (v *Volume) noteFullDisk() { v.pool.fullDisks.add(v.root.id.Load().device) }
