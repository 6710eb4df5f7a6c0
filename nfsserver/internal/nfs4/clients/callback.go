//go:build linux

package clients

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/nestfs/nestfs/nfsserver/internal/export"
	"github.com/nestfs/nestfs/nfsserver/internal/locks"
	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

// The numbers of the callback program (RFC 8881 section 20).
const (
	callbackVersion, cbCompound  = 1, 1
	opCBSequence, opCBNotifyLock = 11, 13
)

// A Callback is how a client wants to be called.
type Callback struct {
	Program, Minor uint32
	Cred           rpc.Cred
}

// A backChannel makes a session's callbacks, one at a time, on slot 0.
type backChannel struct {
	callback atomic.Pointer[Callback]
	peer     atomic.Pointer[rpc.Peer] // nil if the client has never offered one

	turn     sync.Mutex
	sequence uint32 // of the last call that the client took
}

func (b *backChannel) init(c Callback, peer rpc.Peer) {
	b.callback.Store(&c)
	if peer != (rpc.Peer{}) {
		b.peer.Store(&peer)
	}
}

func (b *backChannel) isUp() bool {
	peer := b.peer.Load()
	return peer != nil && peer.IsOpen()
}

// NeedsBackChannel reports whether the client should bind a connection for callbacks anew.
func (turn *Turn) NeedsBackChannel() bool {
	back := &turn.session.back
	return back.peer.Load() != nil && !back.isUp()
}

// SetCallback is BACKCHANNEL_CTL.
func (turn *Turn) SetCallback(c Callback) { turn.session.back.callback.Store(&c) }

// notifyLock sends CB_NOTIFY_LOCK. It reports false if another try may do better.
func (s *session) notifyLock(ctx context.Context, f locks.File, owner string) bool {
	b := &s.back
	b.turn.Lock()
	defer b.turn.Unlock()
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	peer, callback := b.peer.Load(), b.callback.Load()
	var outcome, sequenceOutcome wire.Status
	err := peer.Do(ctx, rpc.Request{
		Procedure: rpc.Procedure{Program: callback.Program, Version: callbackVersion, Number: cbCompound},
		Cred:      callback.Cred,
		Args: func(e *xdr.Encoder) {
			e.Uint32s(0, callback.Minor, 0, 2) // no tag, no callback_ident, two operations
			e.Uint32(opCBSequence)
			e.Fixed(s.id[:])
			e.Uint32s(b.sequence+1, 0, 0, 0, 0) // slot 0, no caching, no referring calls
			e.Uint32(opCBNotifyLock)
			handle := export.HandleOf(f.Export, f.Ref)
			e.Opaque(handle[:])
			e.Uint64(s.client.id)
			e.Text(owner)
		},
		Results: func(d *xdr.Decoder) {
			outcome = wire.Status(d.Uint32())
			d.Opaque(wire.MaxOpaque)
			d.Fixed(8) // the number of results, and the first one's operation
			sequenceOutcome = wire.Status(d.Uint32())
		},
	})
	if err != nil {
		b.peer.CompareAndSwap(peer, &rpc.Peer{}) // the client is asked for another connection
		return false
	}
	// These say that the client took an earlier call with this number, whose answer was lost.
	repeated := outcome == wire.ErrRetryUncachedRep || outcome == wire.ErrSeqFalseRetry
	if repeated || sequenceOutcome == wire.OK {
		b.sequence++
	}
	return !repeated && outcome != wire.ErrDelay
}
