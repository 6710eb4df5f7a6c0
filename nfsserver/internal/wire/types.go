package wire

import (
	"math"

	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

const (
	// MaxHandle3 and MaxHandle4 are the longest file handles of each version.
	MaxHandle3, MaxHandle4 = 64, 128
	// MaxOpaque is the longest name of a client or an owner.
	MaxOpaque = 1024
	// MaxText bounds a name or a link's target. It is over both their limits, so
	// that one which is merely too long gets the error that says so.
	MaxText = 8 << 10
)

// The bits of share_access.
const (
	ShareRead = 1 << iota
	ShareWrite
)

// The values of nfs_lock_type4. The last two say that the caller will wait.
const (
	ReadLock = iota + 1
	WriteLock
	ReadLockWait
	WriteLockWait
)

// The values of createmode4. Version 3 has all but the last.
const (
	Unchecked = iota
	Guarded
	Exclusive
	Exclusive41
)

// The values of open_claim_type4 that need no delegation.
const ClaimNull, ClaimPrevious, ClaimFH = 0, 1, 4

// The values of stable_how, in both versions.
const Unstable, FileSync = 0, 2

// A StateKey is the "other" field of a state id.
type StateKey [12]byte

// A StateID names an open, or an owner's locks on a file.
type StateID struct {
	Seq uint32
	Key StateKey
}

// The special state ids (RFC 8881 section 8.2.3).
var (
	AnonymousState = StateID{}
	CurrentState   = StateID{Seq: 1}
	InvalidState   = StateID{Seq: math.MaxUint32}
	BypassState    = StateID{math.MaxUint32, StateKey{255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255}}
)

// ReadStateID reads a stateid4.
func ReadStateID(d *xdr.Decoder) (id StateID) {
	id.Seq = d.Uint32()
	copy(id.Key[:], d.Fixed(len(id.Key)))
	return id
}

// Write writes a stateid4.
func (id StateID) Write(e *xdr.Encoder) {
	e.Uint32(id.Seq)
	e.Fixed(id.Key[:])
}

// A SessionID names a session.
type SessionID [16]byte

// ReadSessionID reads a sessionid4.
func ReadSessionID(d *xdr.Decoder) (id SessionID) {
	copy(id[:], d.Fixed(len(id)))
	return id
}

// A Channel is the limits of one direction of a session.
type Channel struct {
	MaxRequest, MaxResponse, MaxCached uint32 // bytes
	MaxOps, Slots                      uint32
}

// ReadChannel reads a channel_attrs4.
func ReadChannel(d *xdr.Decoder) Channel {
	d.Uint32() // ca_headerpadsize
	c := Channel{d.Uint32(), d.Uint32(), d.Uint32(), d.Uint32(), d.Uint32()}
	if d.Bool() {
		d.Uint32() // ca_rdma_ird
	}
	return c
}

// Write writes a channel_attrs4.
func (c Channel) Write(e *xdr.Encoder) {
	e.Uint32s(0, c.MaxRequest, c.MaxResponse, c.MaxCached, c.MaxOps, c.Slots, 0)
}
