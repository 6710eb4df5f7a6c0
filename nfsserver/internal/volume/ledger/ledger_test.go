//go:build linux

package ledger

import (
	"testing"

	"github.com/nestfs/nestfs/test/must"
)

func TestALedgerGrantsExactlyItsLimit(t *testing.T) {
	var l Ledger
	var a, b Account
	l.SetLimit(100)
	l.SetCounted()
	must.OK(t, l.Reserve(60))
	must.Is(t, "beside a reservation", l.Reserve(41), ErrOverLimit)
	l.Settle(&a, 50, 60)
	must.OK(t, l.Reserve(50))
	l.Cancel(50)
	l.Correct(&b, 70, nil)
	must.Is(t, "nothing, over the limit", l.Reserve(0), ErrOverLimit)
	l.Close(&b)
	l.Settle(&b, 70, 0)
	must.Equal(t, "use, after a late change of a file that is gone", l.Usage(1), Usage{100, 50, 1, true})
	l.SetLimit(0)
	must.OK(t, l.Reserve(1<<50))
}

func TestAnEstimateGrantsButNeverRefuses(t *testing.T) {
	var l Ledger
	var found, made Account
	l.SetLimit(100)
	must.Is(t, "with nothing known", l.Reserve(1), ErrUncounted)
	must.Equal(t, "counted", l.Usage(0).Counted, false)

	l.SetEstimate(Totals{Bytes: 80, Files: 5})
	l.Correct(&found, 30, nil)
	must.OK(t, l.Reserve(10))
	l.Settle(&made, 10, 10)
	must.Equal(t, "use, which follows only our own changes", l.Usage(2), Usage{100, 90, 5, true})
	must.Is(t, "more than the estimate leaves", l.Reserve(11), ErrUncounted)

	l.SetCounted()
	must.Equal(t, "use, once counted", l.Usage(2), Usage{100, 40, 2, true})
}

func TestAnOutdatedSightingDoesNotUndoAChange(t *testing.T) {
	var l Ledger
	var a Account
	outdated := func() bool { return true }
	l.Correct(&a, 10, outdated)
	must.Equal(t, "a first charge", l.Usage(1).Bytes, 10)
	l.Settle(&a, 20, 0)
	l.Correct(&a, 10, outdated)
	must.Equal(t, "a later one", l.Usage(1).Bytes, 20)
}
