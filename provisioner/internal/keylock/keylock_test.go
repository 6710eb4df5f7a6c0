package keylock

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nestfs/nestfs/test/must"
)

func TestAKeyWaitsOnlyForItsOwnHolder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var locks Locks
		unlock, err := locks.Lock(t.Context(), "a")
		must.OK(t, err)
		_, err = locks.Lock(t.Context(), "b")
		must.OK(t, err)

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := locks.Lock(ctx, "a"); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("locking a key that is held gave %v", err)
		}
		time.AfterFunc(time.Second, unlock)
		_, err = locks.Lock(t.Context(), "a")
		must.OK(t, err)
	})
}
