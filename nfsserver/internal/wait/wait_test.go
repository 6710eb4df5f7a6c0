//go:build linux

package wait

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/must"
)

// A waiter can always be detached.
type waiter struct{ ctx context.Context }

func (waiter) Detach() bool { return true }

func (w waiter) Context() context.Context { return w.ctx }

func TestAWaitForATaskEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := Patience{Waiter: waiter{t.Context()}, Seats: semaphore.NewWeighted(MaxSeats)}
		endless, began := NewTask(), time.Now()
		must.Is(t, "a task that never ends", c.For(&endless, nil), unix.EAGAIN)
		must.Equal(t, "the wait", time.Since(began), Brief+Max)
		must.OK(t, c.For(&endless, func() bool { return true }))
	})
}

func TestOnlyACallWithASeatWaitsLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		seats, endless := semaphore.NewWeighted(2), NewTask()
		large := Patience{Waiter: waiter{t.Context()}, Seats: seats, Payload: bytesPerSeat}
		small := Patience{Waiter: waiter{t.Context()}, Seats: seats}
		must.Equal(t, "a large call gets its seats", large.TakeSeat(), true)
		began := time.Now()
		must.Is(t, "a call that finds none", small.For(&endless, nil), unix.EAGAIN)
		must.Is(t, "the next", small.For(&endless, nil), unix.EAGAIN)
		must.Equal(t, "their waits, together", time.Since(began), Brief)
		must.Equal(t, "a call that holds up nobody needs none", Patience{}.TakeSeat(), true)
		large.LeaveSeat()
		must.Equal(t, "the seats for a write of 1 MiB", Patience{Payload: 1 << 20}.need(), 9)
		must.Equal(t, "an impatient call gets none", Patience{Impatient: true}.TakeSeat(), false)
		time.AfterFunc(time.Second, func() { endless.End(unix.EIO) })
		must.Is(t, "a call that finds one", small.For(&endless, nil), unix.EIO)
	})
}

func TestAnAbandonedCallStopsWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		p, began := Patience{Waiter: waiter{ctx}, Seats: semaphore.NewWeighted(1)}, time.Now()
		must.Is(t, "the wait", p.For(new(NewTask()), nil), unix.EAGAIN)
		must.Is(t, "a sleep", Sleep(ctx, time.Hour), context.DeadlineExceeded)
		must.Equal(t, "both took", time.Since(began), time.Second)
	})
}
