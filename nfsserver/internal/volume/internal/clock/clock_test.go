//go:build linux

package clock

import (
	"testing"
	"time"

	"github.com/nestfs/nestfs/test/must"
)

func TestAClockMeasuresByItsOwnTime(t *testing.T) {
	c := Clock{Now: func() time.Time { return time.Unix(100, 0) }}
	must.Equal(t, "the time since", c.Since(time.Unix(40, 0)), time.Minute)
}
