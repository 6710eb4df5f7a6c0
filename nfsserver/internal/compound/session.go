package compound

import (
	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

// MaxSlots is the most calls that a session is asked to run at once.
const MaxSlots = 64

// An Identity is what a server knows a client by.
type Identity struct {
	ClientID uint64
	sequence uint32 // for its next session
}

// ExchangeID introduces a client. A new verifier says that it has restarted.
func ExchangeID(owner string, verifier uint64, id *Identity) Step {
	return Step{op: wire.OpExchangeID, args: func(e *xdr.Encoder) {
		e.Uint64(verifier)
		e.Text(owner)
		e.Uint32s(0, 0, 0) // no flags, no protection, no implementation's name
	}, results: func(d *xdr.Decoder) { id.ClientID, id.sequence = d.Uint64(), d.Uint32() }}
}

// A Session is one that a server has granted. It has at least one slot.
type Session struct {
	ID    wire.SessionID
	Slots uint32
}

// CreateSession starts a session. With callsBack, the server may make calls on the same connection.
func CreateSession(id Identity, callsBack bool, s *Session) Step {
	const backChannel, callbackProgram = 2, 0x4000_0000
	var flags uint32
	if callsBack {
		flags = backChannel
	}
	return Step{op: wire.OpCreateSession, args: func(e *xdr.Encoder) {
		e.Uint64(id.ClientID)
		e.Uint32s(id.sequence, flags)
		wire.Channel{
			MaxRequest: rpc.MaxMessage, MaxResponse: rpc.MaxMessage, MaxCached: 2 << 10, MaxOps: 64, Slots: MaxSlots,
		}.Write(e)
		wire.Channel{MaxRequest: 4 << 10, MaxResponse: 4 << 10, MaxOps: 2, Slots: 1}.Write(e)
		e.Uint32s(callbackProgram, 1, 0) // to be called without credentials
	}, results: func(d *xdr.Decoder) {
		s.ID = wire.ReadSessionID(d)
		d.Fixed(8) // the sequence and the flags
		s.Slots = min(wire.ReadChannel(d).Slots, MaxSlots)
		if s.Slots == 0 {
			d.Fail()
		}
	}}
}

// A Slot runs one call at a time (RFC 8881 section 2.10.6).
type Slot struct {
	Number uint32
	// Sequence is that of the last call that the server took.
	Sequence uint32
}

// Sequence begins a call in a session. Keep asks the server to keep the reply, for a repetition.
// The slot advances when the server has taken the call.
func Sequence(s Session, slot *Slot, keep bool) Step {
	next := slot.Sequence + 1
	return Step{op: wire.OpSequence, args: func(e *xdr.Encoder) {
		e.Fixed(s.ID[:])
		e.Uint32s(next, slot.Number, s.Slots-1)
		e.Bool(keep)
	}, results: func(d *xdr.Decoder) {
		slot.Sequence = next
		d.Fixed(len(s.ID) + 5*4)
	}}
}

// BindConnection has the server make its callbacks on the connection that carries this step.
func BindConnection(s Session) Step {
	const backOrBoth = 7
	return Step{op: wire.OpBindConnToSession, args: func(e *xdr.Encoder) {
		e.Fixed(s.ID[:])
		e.Uint32s(backOrBoth, 0) // no RDMA
	}}
}

// ReclaimComplete says that the client has taken back all that it had.
func ReclaimComplete() Step {
	return Step{op: wire.OpReclaimComplete, args: func(e *xdr.Encoder) { e.Bool(false) }}
}

// DestroySession ends a session.
func DestroySession(s Session) Step {
	return Step{op: wire.OpDestroySession, args: func(e *xdr.Encoder) { e.Fixed(s.ID[:]) }}
}

// DestroyClientID has the server forget a client at once, rather than when its lease runs out.
func DestroyClientID(id Identity) Step {
	return Step{op: wire.OpDestroyClientID, args: func(e *xdr.Encoder) { e.Uint64(id.ClientID) }}
}
