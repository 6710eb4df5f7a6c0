package nfsclient

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"

	"github.com/nestfs/nestfs/nfsserver/internal/compound"
	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

// A session is what the version 4 clients on one connection share.
type session struct {
	compound.Session
	conn     *rpc.Client
	minor    uint32
	identity compound.Identity
	free     chan *slot

	mu         sync.Mutex
	lockStates map[lockOwner]wire.StateID
}

type slot struct {
	compound.Slot
	// inDoubt says that a call timed out, so the server may or may not have counted it.
	inDoubt bool
}

func newSession(conn *rpc.Client, host string, minor uint32) (*session, error) {
	s := &session{conn: conn, minor: minor, lockStates: map[lockOwner]wire.StateID{}}
	if err := s.send(rpc.Request{}, compound.ExchangeID(host, rand.Uint64(), &s.identity)); err != nil {
		return nil, err
	}
	if err := s.send(rpc.Request{}, compound.CreateSession(s.identity, false, &s.Session)); err != nil {
		return nil, err
	}
	s.free = make(chan *slot, s.Slots)
	for number := range s.Slots {
		s.free <- &slot{Slot: compound.Slot{Number: number}}
	}
	return s, s.do(rpc.Request{}, compound.ReclaimComplete())
}

// end asks the server to forget this client now, rather than when its lease runs out.
func (s *session) end() {
	if s.send(rpc.Request{}, compound.DestroySession(s.Session)) == nil {
		_ = s.send(rpc.Request{}, compound.DestroyClientID(s.identity))
	}
}

// do makes a call in the session. The request gives its caller and its payload.
func (s *session) do(r rpc.Request, steps ...compound.Step) error {
	sl := <-s.free // each call gives its slot back by its deadline
	defer func() { s.free <- sl }()
	if sl.inDoubt {
		return errors.New("an earlier call in this session got no reply; start a new session")
	}
	err := s.send(r, append([]compound.Step{compound.Sequence(s.Session, &sl.Slot, false)}, steps...)...)
	sl.inDoubt = errors.Is(err, os.ErrDeadlineExceeded)
	return err
}

func (s *session) send(r rpc.Request, steps ...compound.Step) error {
	var outcome compound.Outcome
	r.Procedure = compound.Procedure
	r.Args = func(e *xdr.Encoder) { compound.Encode(e, s.minor, steps) }
	r.Results = func(d *xdr.Decoder) { outcome = compound.Decode(d, steps) }
	if err := s.conn.Do(r); err != nil {
		return fmt.Errorf("call the server: %w", err)
	}
	return outcome.Err()
}
