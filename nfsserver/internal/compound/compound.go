// Package compound is a client's side of NFSv4.1 and 4.2 on the wire: it writes operations and
// reads their results. It keeps no state, and leaves connections and sessions to the clients.
package compound

import (
	"syscall"

	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

// Procedure carries every compound.
var Procedure = rpc.Procedure{Program: wire.NFSProgram, Version: 4, Number: wire.Compound}

// A Step is one operation. Any of its functions may be nil.
type Step struct {
	op   wire.Op
	args func(*xdr.Encoder)
	// results reads all those of a success, and denial those of a lock that is denied.
	results, denial func(*xdr.Decoder)
}

// Encode writes a call.
func Encode(e *xdr.Encoder, minor uint32, steps []Step) {
	e.Uint32s(0, minor, uint32(len(steps))) // no tag
	for _, step := range steps {
		e.Uint32(uint32(step.op))
		if step.args != nil {
			step.args(e)
		}
	}
}

// An Outcome says how far a call got.
type Outcome struct {
	// Done steps succeeded. Status is that of the next, or OK if there is none.
	Done   int
	Status wire.Status
}

// Decode reads a reply, as far as it is about the given steps.
func Decode(d *xdr.Decoder, steps []Step) (o Outcome) {
	o.Status = wire.Status(d.Uint32())
	d.Opaque(wire.MaxOpaque)
	count := d.Uint32()
	for _, step := range steps[:min(count, uint32(len(steps)))] {
		d.Uint32() // its number
		status := wire.Status(d.Uint32())
		if status == wire.ErrDenied && step.denial != nil {
			step.denial(d)
		}
		if status != wire.OK {
			return Outcome{o.Done, status}
		}
		if step.results != nil {
			step.results(d)
		}
		o.Done++
	}
	if o.Status == wire.OK && o.Done < len(steps) {
		d.Fail()
	}
	return o
}

// Err returns nil, or the errno that the kernel's client would give, or else the status itself.
func (o Outcome) Err() error {
	switch o.Status {
	case wire.ErrDenied, wire.ErrGrace:
		return syscall.EAGAIN
	case wire.ErrSymlink, wire.ErrWrongType, wire.ErrBadName, wire.ErrBadChar:
		return syscall.EINVAL
	}
	return o.Status.Err()
}

// texts returns arguments that are all texts.
func texts(all ...string) func(*xdr.Encoder) {
	return func(e *xdr.Encoder) {
		for _, text := range all {
			e.Text(text)
		}
	}
}
