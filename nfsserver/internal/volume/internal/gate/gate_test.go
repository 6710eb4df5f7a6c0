//go:build linux

package gate

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/wait"
	"github.com/nestfs/nestfs/test/must"
)

func TestAGateDrainsAndEveryWaitAtItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g Gate
		enter := func() error { return g.Enter(wait.Patience{}) }
		must.OK(t, enter())
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		must.Is(t, "a hold beside a change", g.Hold(ctx, func() { t.Error("it ran") }), context.DeadlineExceeded)

		holders := 0
		hold := func() error {
			return g.Hold(t.Context(), func() {
				holders++
				defer func() { holders-- }()
				if err := enter(); err != unix.EAGAIN || holders != 1 {
					t.Errorf("a change got %v during %d holds", err, holders)
				}
			})
		}
		first, second := must.Background(hold), must.Background(hold)
		synctest.Wait()
		g.Leave()
		must.OK(t, errors.Join(<-first, <-second, enter()))
	})
}
