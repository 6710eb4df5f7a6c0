//go:build linux

package walker

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/clock"
	"github.com/nestfs/nestfs/nfsserver/internal/wait"
	"github.com/nestfs/nestfs/test/must"
)

const walkTime = time.Second

// withWalker runs a test on a false clock. Each walk takes walkTime, and accepted counts those that stand.
func withWalker(t *testing.T, test func(t *testing.T, w *Walker, accepted *int)) {
	synctest.Test(t, func(t *testing.T) {
		run := func(ctx context.Context, _ Depth) (bool, error) { return true, wait.Sleep(ctx, walkTime) }
		accepted := 0
		w := New(run, func(bool) { accepted++ }, &clock.Clock{Now: time.Now}, make(chan struct{}, MaxBackground))
		defer w.Stop()
		w.lastEnded = time.Now().Add(-time.Hour)
		test(t, w, &accepted)
	})
}

func timeUntilDone(w *Walk) time.Duration {
	began := time.Now()
	<-w.Done
	return time.Since(began)
}

func TestRequestsDuringAWalkShareTheNext(t *testing.T) {
	withWalker(t, func(t *testing.T, w *Walker, accepted *int) {
		first := w.Request(NamesOnly)
		synctest.Wait()
		must.Equal(t, "the walk to join", w.Join(), first)
		next := w.Request(WithSizes)
		must.Equal(t, "another request", w.Request(NamesOnly), next)
		<-next.Done
		must.Equal(t, "its depth", next.depth, WithSizes)
		must.Equal(t, "walks", *accepted, 2)
	})
}

func TestAWalkPausesAndTakesItsTurnUnlessItIsHurried(t *testing.T) {
	withWalker(t, func(t *testing.T, w *Walker, _ *int) {
		<-w.Request(NamesOnly).Done
		must.Equal(t, "the second", timeUntilDone(w.Request(NamesOnly)), (walkPause+1)*walkTime)
		for range MaxBackground {
			w.turns <- struct{}{}
		}
		queued := w.Request(NamesOnly)
		time.AfterFunc(time.Hour, queued.Hurry)
		must.Equal(t, "one without a turn", timeUntilDone(queued), time.Hour+walkTime)
	})
}

func TestAnOvertakenWalkDoesNotStand(t *testing.T) {
	withWalker(t, func(t *testing.T, w *Walker, accepted *int) {
		overtaken := w.Join()
		synctest.Wait()
		w.Invalidate(func() {})
		must.Equal(t, "the next, which has no pause", timeUntilDone(w.Join()), 2*walkTime)
		must.Is(t, "the first", overtaken.Err, unix.EAGAIN)
		must.Equal(t, "walks that stand", *accepted, 1)
	})
}

func TestARecountIsNotRepeatedSoon(t *testing.T) {
	withWalker(t, func(t *testing.T, w *Walker, accepted *int) {
		<-w.Recount().Done
		w.Refresh()
		must.Equal(t, "a recount at once", w.Recount(), nil)
		time.Sleep(recountPause * walkTime)
		must.Equal(t, "walks meanwhile", *accepted, 1)
		must.Equal(t, "a later one is made", w.Recount() != nil, true)
	})
}
