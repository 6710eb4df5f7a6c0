//go:build linux

// Package clock tells the store how old its knowledge of a file is. Epochs bound what
// others may have changed since. Moments and versions show what we have changed, where
// a ctime is too coarse to tell.
//
// Its lock is held only inside its methods, and no other is taken under it.
package clock

import (
	"sync/atomic"
	"time"
)

// EpochLength bounds how late a change made directly on the disk shows up.
const EpochLength = time.Second

// A Clock tells the time, and counts epochs for callers that need no more than that.
type Clock struct {
	Now   func() time.Time
	Epoch atomic.Int64
}

// Since returns how long ago t was.
func (c *Clock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }
