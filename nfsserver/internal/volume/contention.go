//go:build linux

package volume

import "sync/atomic"

// contention knows whether several of a pool's volumes are in use just now.
type contention struct {
	last  atomic.Pointer[Volume]
	until atomic.Int64 // the first epoch in which that no longer holds
}

func (s *contention) note(v *Volume, epoch int64) {
	if s.last.Load() != v && s.last.Swap(v) != nil {
		s.until.Store(epoch + 2)
	}
}

// willBeSlow says that the call will take a good part of a millisecond. A few such
// calls would hold up those to other volumes on the same connection. So the call
// detaches, but only while another volume is in use: detaching costs small files
// a tenth of their speed.
func (c Call) willBeSlow() {
	p := c.volume.pool
	if p.clock.epoch.Load() < p.contention.until.Load() {
		c.patience.WillWait()
	}
}
