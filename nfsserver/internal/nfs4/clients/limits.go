//go:build linux

package clients

import (
	"time"

	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
)

const (
	// Past maxClients, one that has no session is dropped, or else the new one is told to try again.
	maxClients = 1024
	// Past either of these, the mount fails.
	maxSessions          = 1024
	maxSessionsPerClient = 8
	// Once sessions have ampleSlots between them, each new one gets fewSlots.
	ampleSlots, fewSlots = 8192, 8
	// maxSavedReplies bounds the replies that are kept after their session has ended.
	maxSavedReplies = 4096

	// These count opens and the state ids of locks.
	maxStates          = 1 << 18
	maxStatesPerClient = 1 << 16

	// Past maxWaiters, a client learns that a lock is free only by asking again.
	maxWaiters = 1024
)

// widestChannel is the most that a session is given.
var widestChannel = wire.Channel{
	MaxRequest: rpc.MaxMessage, MaxResponse: rpc.MaxMessage, MaxCached: 2 << 10, MaxOps: 64, Slots: 64,
}

// Tick is the unit of the table's clock.
const Tick = time.Second

type ticks int64

const (
	// returnWithin is added to the lease of a client that held locks at the
	// start. Connection tracking can keep a node from a new pod for that long.
	returnWithin ticks = 120
	// A client that waits asks again every 30 s, so one that has not has given up.
	waiterLifetime ticks = 45

	// maxWait bounds a wait for a slot's call, or for a callback's answer.
	maxWait = 10 * time.Second
	// maxForgottenWait bounds a wait for a forgotten client's calls. It is longer
	// than a call's own deadlines, so only a stalled disk should reach it.
	maxForgottenWait = 30 * time.Second
)
