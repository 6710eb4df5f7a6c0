package compound

import (
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

// The callbacks that a client without delegations can get (RFC 8881 section 20).
const opCBSequence, opCBNotifyLock = 11, 13

// AnswerCallback answers a CB_COMPOUND, and passes on each notice that an owner's lock may be free.
// A notice does no harm if it is repeated, so the slot is not checked.
func AnswerCallback(args *xdr.Decoder, reply *xdr.Encoder, mayLock func(h Handle, owner string)) {
	const maxOperations = 8
	statusAt := reply.Reserve()
	reply.Opaque(args.Opaque(wire.MaxOpaque))
	args.Fixed(8) // the minor version and callback_ident
	countAt := reply.Reserve()
	for i := range args.Enum(maxOperations) {
		op := args.Uint32()
		reply.Fill(countAt, i+1)
		reply.Uint32(op)
		switch op {
		case opCBSequence:
			id, sequence, slot := wire.ReadSessionID(args), args.Uint32(), args.Uint32()
			args.Fixed(8) // the highest slot, and whether to cache
			args.Enum(0)  // only a delegation's recall refers to other calls
			reply.Uint32(uint32(wire.OK))
			reply.Fixed(id[:])
			reply.Uint32s(sequence, slot, 0, 0)
		case opCBNotifyLock:
			h, _, owner := Handle(args.Opaque(wire.MaxHandle4)), args.Uint64(), args.Text(wire.MaxOpaque)
			mayLock(h, owner)
			reply.Uint32(uint32(wire.OK))
		default:
			reply.Uint32(uint32(wire.ErrNotSupp))
			reply.Fill(statusAt, uint32(wire.ErrNotSupp))
			return
		}
	}
}
