//go:build linux

package clients

import (
	"crypto/rand"
	"net/netip"

	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
)

// smallestMessage is room for SEQUENCE and one small operation, or for a callback.
const smallestMessage = 256

// isUsable reports whether a channel could carry any call (RFC 8881 section 18.36.3).
func isUsable(c wire.Channel) bool {
	return min(c.MaxRequest, c.MaxResponse) >= smallestMessage && c.MaxOps >= 2 && c.Slots > 0
}

type session struct {
	id     wire.SessionID
	client *Client
	fore   wire.Channel
	back   backChannel
	slots  []slot // guarded by Table.mu
}

// A SessionRequest is the arguments of CREATE_SESSION.
type SessionRequest struct {
	ClientID   uint64
	Sequence   uint32
	Principal  Principal
	Fore, Back wire.Channel
	Callback   Callback
	// Peer is the connection to call back on, or the zero Peer for none.
	Peer rpc.Peer
	From netip.Addr
}

// A Grant is the answer to CREATE_SESSION.
type Grant struct {
	Session    wire.SessionID
	Sequence   uint32
	Fore, Back wire.Channel
	CallsBack  bool
}

// CreateSession is CREATE_SESSION (RFC 8881 section 18.36.4).
func (t *Table) CreateSession(r SessionRequest) (Grant, error) {
	t.revoking.Lock() // so that a later run's locks are not freed as an earlier run's
	defer t.revoking.Unlock()
	grant, confirmed, err := t.createSession(r)
	if confirmed != nil {
		t.releaseEarlierRuns(confirmed, r.From)
	}
	return grant, err
}

// createSession also returns the client, if this has confirmed it.
func (t *Table) createSession(r SessionRequest) (_ Grant, confirmed *Client, _ error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := t.clients[r.ClientID]
	switch {
	case c == nil:
		return Grant{}, nil, wire.ErrStaleClientID
	case c.confirmed && r.Sequence == c.lastGrant.Sequence:
		return c.lastGrant, nil, nil
	case r.Sequence != c.lastGrant.Sequence+1:
		return Grant{}, nil, wire.ErrSeqMisordered
	case !c.confirmed && r.Principal != c.principal: // a later session needs no confirmation
		return Grant{}, nil, wire.ErrClientIDInUse
	case !isUsable(r.Fore) || !isUsable(r.Back):
		return Grant{}, nil, wire.ErrTooSmall
	case len(t.sessions) >= maxSessions || c.sessions >= maxSessionsPerClient:
		t.logRefusal(c, "sessions")
		return Grant{}, nil, wire.ErrNoSpc
	}
	if !c.confirmed {
		t.confirm(c)
		confirmed = c
	}
	s := &session{client: c, fore: t.limitChannel(r.Fore)}
	rand.Read(s.id[:])
	s.slots = make([]slot, s.fore.Slots)
	s.back.init(r.Callback, r.Peer)
	t.sessions[s.id] = s
	t.slots += s.fore.Slots
	c.sessions++
	c.renewed = t.now
	c.lastGrant = Grant{s.id, r.Sequence, s.fore, r.Back, r.Peer != rpc.Peer{}}
	return c.lastGrant, confirmed, nil
}

func (t *Table) limitChannel(asked wire.Channel) wire.Channel {
	most := widestChannel
	if t.slots >= ampleSlots {
		most.Slots = fewSlots
	}
	return wire.Channel{
		MaxRequest:  min(asked.MaxRequest, most.MaxRequest),
		MaxResponse: min(asked.MaxResponse, most.MaxResponse),
		MaxCached:   min(asked.MaxCached, most.MaxCached),
		MaxOps:      min(asked.MaxOps, most.MaxOps),
		Slots:       min(asked.Slots, most.Slots),
	}
}

// DestroySession is DESTROY_SESSION. Calls that are running in it end as usual.
func (t *Table) DestroySession(id wire.SessionID) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.sessions[id]
	if s == nil {
		return wire.ErrBadSession
	}
	t.removeSession(s)
	return nil
}

func (t *Table) removeSession(s *session) {
	delete(t.sessions, s.id)
	t.slots -= s.fore.Slots
	s.client.sessions--
}

// Bind is BIND_CONN_TO_SESSION. Any connection may carry calls, so it only
// notes the one to call back on, unless that is the zero Peer.
func (t *Table) Bind(id wire.SessionID, peer rpc.Peer) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.sessions[id]
	if s == nil {
		return wire.ErrBadSession
	}
	if peer != (rpc.Peer{}) {
		s.back.peer.Store(&peer)
		t.waiters.wake()
	}
	return nil
}
