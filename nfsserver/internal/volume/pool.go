//go:build linux

package volume

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/clock"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/descriptors"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/listing"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/walker"
	"github.com/nestfs/nestfs/nfsserver/internal/wait"
)

const (
	// idleEpochs pass before an unused file or listing is dropped.
	idleEpochs = 5
	// saveInterval is the time between updates of the stored indexes.
	saveInterval = 10 * time.Second
)

// A Pool holds what all volumes of a process share.
type Pool struct {
	self        identity
	clock       clock.Clock
	kernel      disk.SlowCalls
	descriptors *descriptors.Cache
	listings    *listing.Cache
	volumes     sync.Map // its keys are the open volumes
	fullDisks   sync.Map // its keys are devices; see diskWasFull
	contention  contention
	seats       *semaphore.Weighted // for calls that wait long
	walkTurns   chan struct{}       // a token for each walk that no call waits for
	failureLog  rate.Sometimes

	stop   chan struct{}
	chores sync.WaitGroup
}

// NewPool returns a pool, which the caller must close.
func NewPool() (*Pool, error) {
	p, err := newPool(time.Now, disk.SlowCalls{Fsync: unix.Fsync, Syncfs: unix.Syncfs, Getdents: unix.Getdents})
	if err != nil {
		return nil, err
	}
	// The last two can wait for the disk, so each has a goroutine of its own.
	p.every(clock.EpochLength, p.nextEpoch)
	p.every(clock.EpochLength, p.closeIdleFiles)
	p.every(saveInterval, p.saveIndexes)
	return p, nil
}

// newPool returns a pool that does nothing by itself.
func newPool(now func() time.Time, kernel disk.SlowCalls) (*Pool, error) {
	self, err := readIdentity()
	if err != nil {
		return nil, fmt.Errorf("nestfs needs /proc to be mounted: %w", err)
	}
	p := &Pool{
		self:      self,
		kernel:    kernel,
		seats:     semaphore.NewWeighted(wait.MaxSeats),
		walkTurns: make(chan struct{}, walker.MaxBackground),
		stop:      make(chan struct{}),
	}
	p.clock.Now = now
	p.descriptors = descriptors.New(&p.clock, &p.kernel)
	p.listings = listing.New(&p.clock)
	p.failureLog.Interval = 10 * time.Second
	return p, nil
}

// Close stops the pool's work. Its volumes are closed first.
func (p *Pool) Close() {
	close(p.stop)
	p.chores.Wait()
}

// RealOwners reports whether the process may act for any user. If not, every
// caller is served as the process's own user.
func (p *Pool) RealOwners() bool { return p.self.privileged }

// CanMakeDevices reports whether the process has the privilege that Config.Devices needs.
func (p *Pool) CanMakeDevices() bool { return p.self.privileged && p.self.mayMknod }

func (p *Pool) every(interval time.Duration, chore func()) {
	p.chores.Go(func() {
		for tick := time.Tick(interval); ; {
			select {
			case <-p.stop:
				return
			case <-tick:
				chore()
			}
		}
	})
}

func (p *Pool) nextEpoch() { p.listings.DropIdle(p.clock.Epoch.Add(1) - idleEpochs) }

func (p *Pool) closeIdleFiles() { p.descriptors.CloseIdle(p.clock.Epoch.Load() - idleEpochs) }

func (p *Pool) saveIndexes() {
	for v := range p.volumes.Range {
		v.(*Volume).tree.Saver.Save()
	}
}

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
