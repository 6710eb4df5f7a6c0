//go:build linux

package rpc

import (
	"time"

	"golang.org/x/sys/unix"
)

// No limit grows with RLIMIT_NOFILE, which can be near 10^9 in a nested node.
const (
	maxDatagram = 8 << 10
	// The other fragments of a record are bounded by its size.
	maxEmptyFragments = 1024

	// Past maxConns, the idlest connection is closed.
	maxConns = 2048
	// A connection is not read while this many calls wait, as for a sync: in all, or its own.
	maxDetached        = 1024
	maxDetachedPerConn = 64

	// A connection is not read while this many of its calls wait for buffers.
	// More would only use up maxDetached.
	maxAwaitingBuffers = 4

	// The memory budget, and the parts of it that full-size buffers may take.
	maxBuffered            = 64 << 20
	maxBufferedFull        = 60 << 20
	maxBufferedPerPurpose  = 54 << 20
	maxBufferedBySlowPeers = 40 << 20
	maxBufferedQueued      = 24 << 20 // replies, before each connection gets only one
	maxBufferedPerConn     = 16 << 20

	// A call that runs for two periods without detaching is detached.
	watchdogPeriod = 5 * time.Millisecond

	sweepPeriod = 250 * time.Millisecond
	// Linux closes an idle connection itself after five minutes.
	idleTimeout = 6 * time.Minute
	// How long a peer may leave a record half sent, or a reply unread.
	stallTimeout = time.Minute
	// How long a stop waits for a peer to take one reply, or to hang up.
	stopTimeout = time.Second

	// While others wait for what a peer holds, it has to move minPace bytes a
	// second, and may fall only so far behind. A reader gets longer, as its
	// kernel reports its progress in steps of up to some hundred KiB.
	minPace      = 32 << 10
	maxRecordLag = 2 * time.Second
	maxReplyLag  = 5 * time.Second

	// A transfer that takes longer than slowTransfer marks its peer as slow for slowMemory.
	slowTransfer = 500 * time.Millisecond
	slowMemory   = time.Minute

	// spareDescriptors are kept from connections, for files and all else.
	spareDescriptors = 896
	minConns         = 64
)

// connLimit is maxConns, unless that would leave no descriptors for files.
func connLimit() int {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return maxConns
	}
	return max(minConns, int(min(limit.Cur, maxConns+spareDescriptors))-spareDescriptors)
}
