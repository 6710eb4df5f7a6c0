package nfsclient

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"syscall"

	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

// A session is what the version 4 clients on one connection share.
type session struct {
	conn     *rpc.Client
	minor    uint32
	clientID uint64
	id       wire.SessionID
	free     chan *slot

	mu         sync.Mutex
	lockStates map[lockOwner]wire.StateID
}

type slot struct {
	number, sequence uint32
	// inDoubt says that a call timed out, so the server may or may not have counted it.
	inDoubt bool
}

var compoundProcedure = rpc.Procedure{Program: wire.NFSProgram, Version: 4, Number: wire.Compound}

func newSession(conn *rpc.Client, host string, minor uint32) (*session, error) {
	s := &session{conn: conn, minor: minor, lockStates: map[lockOwner]wire.StateID{}}
	var sequence uint32
	err := s.doSessionless(step{wire.OpExchangeID, func(e *xdr.Encoder) {
		e.Uint64(rand.Uint64())
		e.Text(host)
		e.Uint32s(0, 0, 0) // no flags, no protection, no implementation's name
	}, func(d *xdr.Decoder) { s.clientID, sequence = d.Uint64(), d.Uint32() }})
	if err != nil {
		return nil, err
	}
	var granted wire.Channel
	err = s.doSessionless(step{wire.OpCreateSession, func(e *xdr.Encoder) {
		e.Uint64(s.clientID)
		e.Uint32s(sequence, 0)
		wire.Channel{
			MaxRequest: rpc.MaxMessage, MaxResponse: rpc.MaxMessage, MaxCached: 2 << 10, MaxOps: 64, Slots: 64,
		}.Write(e)
		wire.Channel{MaxRequest: 4 << 10, MaxResponse: 4 << 10, MaxOps: 2, Slots: 1}.Write(e)
		e.Uint32s(0, 1, 0) // no callback program, to be called without credentials
	}, func(d *xdr.Decoder) {
		s.id = wire.ReadSessionID(d)
		d.Fixed(8) // the sequence and the flags
		granted = wire.ReadChannel(d)
	}})
	if err != nil {
		return nil, err
	}
	if granted.Slots == 0 {
		return nil, xdr.ErrMalformed
	}
	s.free = make(chan *slot, min(granted.Slots, 64))
	for number := range uint32(cap(s.free)) {
		s.free <- &slot{number: number}
	}
	return s, s.do(rpc.Request{}, step{op: wire.OpReclaimComplete, args: func(e *xdr.Encoder) { e.Bool(false) }})
}

// end asks the server to forget this client now, rather than when its lease runs out.
func (s *session) end() {
	err := s.doSessionless(step{op: wire.OpDestroySession, args: func(e *xdr.Encoder) { e.Fixed(s.id[:]) }})
	if err == nil {
		_ = s.doSessionless(step{op: wire.OpDestroyClientID, args: func(e *xdr.Encoder) { e.Uint64(s.clientID) }})
	}
}

// A step is one operation. Results reads those of a success, and must read them
// all unless the step is the last. Either function may be nil.
type step struct {
	op      wire.Op
	args    func(*xdr.Encoder)
	results func(*xdr.Decoder)
}

func (s *session) doSessionless(only step) error {
	return s.compound(rpc.Request{}, step{}, []step{only})
}

// do makes a call in the session. The request gives its caller and its payload.
func (s *session) do(r rpc.Request, steps ...step) error {
	sl := <-s.free // each call gives its slot back by its deadline
	defer func() { s.free <- sl }()
	if sl.inDoubt {
		return errors.New("an earlier call in this session got no reply; start a new session")
	}
	err := s.compound(r, step{wire.OpSequence, func(e *xdr.Encoder) {
		e.Fixed(s.id[:])
		e.Uint32s(sl.sequence+1, sl.number, uint32(cap(s.free)-1), 0)
	}, func(d *xdr.Decoder) {
		sl.sequence++
		d.Fixed(len(s.id) + 5*4)
	}}, steps)
	sl.inDoubt = errors.Is(err, os.ErrDeadlineExceeded)
	return err
}

// compound sends some steps, after the first unless that is empty.
func (s *session) compound(r rpc.Request, first step, steps []step) error {
	if first.op != 0 {
		steps = append([]step{first}, steps...)
	}
	var status wire.Status
	r.Procedure = compoundProcedure
	r.Args = func(e *xdr.Encoder) {
		e.Uint32s(0, s.minor, uint32(len(steps))) // no tag
		for _, st := range steps {
			e.Uint32(uint32(st.op))
			if st.args != nil {
				st.args(e)
			}
		}
	}
	r.Results = func(d *xdr.Decoder) {
		status = wire.Status(d.Uint32())
		d.Opaque(wire.MaxOpaque)
		for _, st := range steps[:d.Enum(uint32(len(steps)))] {
			d.Uint32() // its number
			if d.Uint32() == 0 && st.results != nil {
				st.results(d)
			}
		}
	}
	if err := s.conn.Do(r); err != nil {
		return fmt.Errorf("call the server: %w", err)
	}
	return errnoOf(status)
}

func errnoOf(status wire.Status) error {
	switch status {
	case wire.ErrDenied, wire.ErrGrace:
		return syscall.EAGAIN
	case wire.ErrSymlink, wire.ErrWrongType, wire.ErrBadName, wire.ErrBadChar:
		return syscall.EINVAL
	}
	return status.Err()
}
