package compound

import (
	"math"

	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

// An Owner has opens or locks.
type Owner struct {
	ClientID uint64
	Name     string
}

func (o Owner) write(e *xdr.Encoder) {
	e.Uint64(o.ClientID)
	e.Text(o.Name)
}

// A Claim says which file an Open is for.
type Claim func(*xdr.Encoder)

// Current claims the current file.
func Current(e *xdr.Encoder) { e.Uint32s(0, wire.ClaimFH) }

// Previous claims the current file as one that the client has had open.
func Previous(e *xdr.Encoder) { e.Uint32s(0, wire.ClaimPrevious, 0) }

// New claims a regular file that is to be made. If one exists, it is reused unless guarded is set.
func New(name string, s Settings, guarded bool) Claim {
	return func(e *xdr.Encoder) {
		e.Bool(true)
		e.Bool(guarded)
		s.write(e)
		e.Uint32(wire.ClaimNull)
		e.Text(name)
	}
}

// NewExclusive claims a regular file that is to be made, or the one that was made with this verifier.
func NewExclusive(name string, verifier uint64) Claim {
	return func(e *xdr.Encoder) {
		e.Uint32s(1, wire.Exclusive41)
		e.Uint64(verifier)
		Settings{}.write(e)
		e.Uint32(wire.ClaimNull)
		e.Text(name)
	}
}

// Open opens a file and makes it the current one. It wants no delegation. Opened may be nil.
func Open(o Owner, access uint32, claim Claim, opened func(wire.StateID)) Step {
	const wantNoDelegation, noneWithReason, contention, resource = 0x400, 3, 1, 2
	return Step{op: wire.OpOpen, args: func(e *xdr.Encoder) {
		e.Uint32s(0, access|wantNoDelegation, 0)
		o.write(e)
		claim(e)
	}, results: func(d *xdr.Decoder) {
		readStateID(d, opened)
		skipChangeInfo(d)
		d.Uint32() // the flags
		wire.ReadBitmap(d)
		if d.Uint32() != noneWithReason {
			return
		}
		if why := d.Uint32(); why == contention || why == resource {
			d.Bool()
		}
	}}
}

// readStateID passes on a state id in the form that stands for its latest version (RFC 8881 section 8.2.2).
func readStateID(d *xdr.Decoder, take func(wire.StateID)) {
	if id := wire.ReadStateID(d); take != nil && d.Err() == nil {
		take(wire.StateID{Key: id.Key})
	}
}

func skipStateID(d *xdr.Decoder) { wire.ReadStateID(d) }

// Close ends an open.
func Close(id wire.StateID) Step {
	return Step{op: wire.OpClose, args: func(e *xdr.Encoder) {
		e.Uint32(0)
		id.Write(e)
	}, results: skipStateID}
}

// A Range is some bytes of a file, and how they are locked.
type Range struct {
	// Last is math.MaxUint64 to reach past any end.
	First, Last uint64
	Exclusive   bool
}

func (r Range) kind() uint32 {
	if r.Exclusive {
		return wire.WriteLock
	}
	return wire.ReadLock
}

func (r Range) write(e *xdr.Encoder) {
	e.Uint64(r.First)
	if r.Last == math.MaxUint64 {
		e.Uint64(math.MaxUint64)
	} else {
		e.Uint64(r.Last - r.First + 1)
	}
}

// A Locking is a request for a lock.
type Locking struct {
	Range
	Owner Owner
	// Locks names those that the owner has on the file. If it is zero, the request goes by way of Open.
	Locks, Open wire.StateID
	// Waits asks for a callback when the range is free.
	Waits, Reclaim bool
}

// Lock takes a lock, or is denied at once.
func Lock(l Locking, granted func(wire.StateID)) Step {
	return Step{op: wire.OpLock, args: func(e *xdr.Encoder) {
		if l.Waits {
			e.Uint32(l.kind() + wire.ReadLockWait - wire.ReadLock)
		} else {
			e.Uint32(l.kind())
		}
		e.Bool(l.Reclaim)
		l.write(e)
		if l.Locks != (wire.StateID{}) {
			e.Bool(false)
			l.Locks.Write(e)
			e.Uint32(0) // the sequence numbers are version 4.0's
			return
		}
		e.Uint32s(1, 0)
		l.Open.Write(e)
		e.Uint32(0)
		l.Owner.write(e)
	}, results: func(d *xdr.Decoder) { readStateID(d, granted) }}
}

// TestLock is denied if another owner's lock is in the way, and then gives that lock.
func TestLock(o Owner, r Range, holder *Range) Step {
	return Step{op: wire.OpLockT, args: func(e *xdr.Encoder) {
		e.Uint32(r.kind())
		r.write(e)
		o.write(e)
	}, denial: func(d *xdr.Decoder) {
		first, length, kind := d.Uint64(), d.Uint64(), d.Uint32()
		*holder = Range{first, first + length - 1, kind == wire.WriteLock || kind == wire.WriteLockWait}
		if length == math.MaxUint64 {
			holder.Last = math.MaxUint64
		}
	}}
}

// Unlock frees a range of an owner's locks.
func Unlock(locks wire.StateID, r Range) Step {
	return Step{op: wire.OpLockU, args: func(e *xdr.Encoder) {
		e.Uint32s(r.kind(), 0)
		locks.Write(e)
		r.write(e)
	}, results: skipStateID}
}

// FreeStateID forgets an owner that has no lock left.
func FreeStateID(locks wire.StateID) Step { return Step{op: wire.OpFreeStateID, args: locks.Write} }
