//go:build linux

package volume

import (
	"testing"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/check"
	"github.com/nestfs/nestfs/test/must"
)

func TestALedgerGrantsExactlyItsLimit(t *testing.T) {
	var l ledger
	var a, b account
	l.setLimit(100)
	l.setCounted()
	must.OK(t, l.reserve(60))
	check.Is(t, "beside a reservation", l.reserve(41), errOverLimit)
	l.settle(&a, 50, 60)
	must.OK(t, l.reserve(50))
	l.cancel(50)
	l.correct(&b, 70, nil)
	check.Is(t, "nothing, over the limit", l.reserve(0), errOverLimit)
	l.close(&b)
	l.settle(&b, 70, 0)
	check.Equal(t, "use, after a late change of a file that is gone", l.usage(1), Usage{100, 50, 1, true})
	l.setLimit(0)
	must.OK(t, l.reserve(1<<50))
}

func TestAnEstimateGrantsButNeverRefuses(t *testing.T) {
	var l ledger
	var found, made account
	l.setLimit(100)
	check.Is(t, "with nothing known", l.reserve(1), errUncounted)
	check.Equal(t, "counted", l.usage(0).Counted, false)

	l.setEstimate(totals{bytes: 80, files: 5})
	l.correct(&found, 30, nil)
	must.OK(t, l.reserve(10))
	l.settle(&made, 10, 10)
	check.Equal(t, "use, which follows only our own changes", l.usage(2), Usage{100, 90, 5, true})
	check.Is(t, "more than the estimate leaves", l.reserve(11), errUncounted)

	l.setCounted()
	check.Equal(t, "use, once counted", l.usage(2), Usage{100, 40, 2, true})
}

func TestAnOutdatedSightingDoesNotUndoAChange(t *testing.T) {
	var l ledger
	var a account
	outdated := func() bool { return true }
	l.correct(&a, 10, outdated)
	check.Equal(t, "a first charge", l.usage(1).Bytes, 10)
	l.settle(&a, 20, 0)
	l.correct(&a, 10, outdated)
	check.Equal(t, "a later one", l.usage(1).Bytes, 20)
}
