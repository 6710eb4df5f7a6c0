//go:build linux

package rpc

import (
	"time"

	"golang.org/x/sys/unix"
)

// MaxPayload is the most file data that one call or reply may carry.
const MaxPayload = 1 << 20

// The limits that docs/limits.md states. None grows with RLIMIT_NOFILE, which
// can be near 10^9 in a nested node.
const (
	maxRecord   = MaxPayload + 4<<10
	maxDatagram = 8 << 10
	// A record up to this size needs nothing from the memory budget, so
	// everyday calls go on while large ones wait.
	smallRecord = 5 << 10

	maxConns           = 2048
	maxDetached        = 1024
	maxDetachedPerConn = 64
	maxBuffered        = 48 << 20
	maxBufferedPerConn = 16 << 20

	// A call that runs for two periods without detaching is detached.
	watchdogPeriod = 5 * time.Millisecond

	sweepPeriod = 250 * time.Millisecond
	// Linux closes an idle connection itself after five minutes.
	idleTimeout = 6 * time.Minute
	// How long a peer may leave a record half sent or a reply unread: as a
	// rule, and while others wait for the memory that it ties up.
	stallTimeout         = time.Minute
	stallTimeoutPressure = time.Second
	// Each byte of a record earns this much more time, which is 32 KiB a second.
	timePerByte = time.Second / (32 << 10)

	// spareDescriptors are kept from connections, for files and all else.
	spareDescriptors = 896
	minConns         = 64
)

// connLimit is maxConns, unless that would leave no descriptors for files.
func connLimit() int {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil {
		return maxConns
	}
	return max(minConns, int(min(limit.Cur, maxConns+spareDescriptors))-spareDescriptors)
}
