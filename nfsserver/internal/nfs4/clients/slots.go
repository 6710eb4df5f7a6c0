//go:build linux

package clients

import (
	"time"

	"github.com/nestfs/nestfs/nfsserver/internal/wait"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
)

// A slot runs one call at a time, and keeps the last reply (RFC 8881 section 2.10.6).
type slot struct {
	used        bool
	sequence    uint32
	fingerprint uint32
	running     bool
	done        chan struct{} // made by a call that waits for the running one
	reply       []byte        // empty if it was not kept
	mustKeep    bool          // the client asked for it to be
}

// A Sequence is the arguments of SEQUENCE, and what is known of the rest of its call.
type Sequence struct {
	SlotUse
	MustKeep  bool
	Size, Ops uint32
	// ReplySize is that of the reply, up to the end of SEQUENCE's result.
	ReplySize uint32
}

// A SlotUse tells a call from all others.
type SlotUse struct {
	Session  wire.SessionID `json:"session"`
	Slot     uint32         `json:"slot"`
	Sequence uint32         `json:"sequence"`
	// Fingerprint tells a retransmission from another call that has its numbers.
	Fingerprint uint32 `json:"fingerprint"`
}

// A Turn is a call's use of a slot. If it is no retransmission, the caller must end it.
type Turn struct {
	Client *Client
	Limits wire.Channel
	// IsRepeat says that the call has run before. Reply is its reply, if that was kept.
	IsRepeat bool
	Reply    []byte

	session *session
	slot    *slot
}

// Begin is SEQUENCE. It renews the client's lease. A retransmission waits for
// its original, as Linux takes 15 s to try again when it is told to.
func (t *Table) Begin(q Sequence, w wait.Waiter) (Turn, error) {
	turn, busy, err := t.tryBegin(q)
	if busy == nil {
		return turn, err
	}
	w.Detach()
	deadline := time.After(maxWait)
	for busy != nil {
		select {
		case <-busy:
			turn, busy, err = t.tryBegin(q)
		case <-w.Context().Done():
			return Turn{}, wire.ErrDelay
		case <-deadline:
			return Turn{}, wire.ErrDelay
		}
	}
	return turn, err
}

// tryBegin takes the slot. If a call is running there, it returns a channel that is closed when that call ends.
func (t *Table) tryBegin(q Sequence) (_ Turn, busy <-chan struct{}, _ error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.sessions[q.Session]
	switch {
	case s == nil && t.saved.byUse[q.SlotUse] != nil:
		return Turn{IsRepeat: true, Reply: t.saved.byUse[q.SlotUse]}, nil, nil
	case s == nil:
		return Turn{}, nil, wire.ErrBadSession
	case q.Slot >= s.fore.Slots:
		return Turn{}, nil, wire.ErrBadSlot
	case q.Ops > s.fore.MaxOps:
		return Turn{}, nil, wire.ErrTooManyOps
	case q.Size > s.fore.MaxRequest:
		return Turn{}, nil, wire.ErrReqTooBig
	case q.ReplySize > s.fore.MaxResponse:
		return Turn{}, nil, wire.ErrRepTooBig
	case q.MustKeep && q.ReplySize > s.fore.MaxCached:
		return Turn{}, nil, wire.ErrRepTooBigToCache
	}
	sl := &s.slots[q.Slot]
	turn := Turn{Client: s.client, Limits: s.fore, session: s, slot: sl}
	turn.IsRepeat = sl.used && q.Sequence == sl.sequence
	switch {
	case !turn.IsRepeat && q.Sequence != sl.sequence+1:
		return Turn{}, nil, wire.ErrSeqMisordered
	case turn.IsRepeat && q.Fingerprint != sl.fingerprint:
		return Turn{}, nil, wire.ErrSeqFalseRetry
	case sl.running:
		if sl.done == nil {
			sl.done = make(chan struct{})
		}
		return Turn{}, sl.done, nil
	case turn.IsRepeat:
		turn.Reply = append([]byte(nil), sl.reply...)
	default:
		sl.used, sl.running = true, true
		sl.sequence, sl.fingerprint, sl.mustKeep = q.Sequence, q.Fingerprint, q.MustKeep
		s.client.running++
	}
	s.client.renewed = t.now
	return turn, nil, nil
}

// End frees the slot, and keeps the call's reply unless that is nil.
func (turn *Turn) End(reply []byte) {
	t, sl := turn.Client.table, turn.slot
	t.mu.Lock()
	defer t.mu.Unlock()
	sl.running = false
	sl.reply = append(sl.reply[:0], reply...)
	if sl.done != nil {
		close(sl.done)
		sl.done = nil
	}
	turn.Client.running--
	if turn.Client.forgotten {
		t.forgottenCalls--
	}
	turn.Client.renewed = t.now
}

// Session returns the id of the call's session.
func (turn *Turn) Session() wire.SessionID { return turn.session.id }
