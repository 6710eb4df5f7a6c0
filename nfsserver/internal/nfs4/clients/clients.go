//go:build linux

package clients

import (
	"crypto/sha256"
	"math/rand/v2"
	"strings"
	"sync"
	"unicode"

	"github.com/nestfs/nestfs/nfsserver/internal/locks"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
)

// A Principal is who has introduced a client. Under AUTH_SYS that is a uid.
type Principal uint32

// A Client is one run of one client, for as long as the table knows it.
type Client struct {
	table     *Table
	id        uint64 // random, so that another process's is unknown here
	host      string
	lease     locks.Lease
	principal Principal

	// Guarded by Table.mu.
	confirmed bool
	forgotten bool
	lastGrant Grant // the answer to its last CREATE_SESSION
	sessions  int
	running   int // calls
	renewed   ticks

	// locking is shared by each LOCK, and keeps out a CLOSE that frees locks.
	locking sync.RWMutex

	mu sync.Mutex
	holdings
}

// An Identity is the answer to EXCHANGE_ID.
type Identity struct {
	ClientID uint64
	// Sequence is for its next CREATE_SESSION.
	Sequence  uint32
	Confirmed bool
}

func (c *Client) identity() Identity { return Identity{c.id, c.lastGrant.Sequence + 1, c.confirmed} }

// hasState reports whether the client has anything to lose. The caller holds Table.mu.
func (c *Client) hasState() bool { return c.sessions > 0 || c.hasOpens() }

// An Introduction is the arguments of EXCHANGE_ID.
type Introduction struct {
	Owner     []byte
	Verifier  uint64
	Principal Principal
	// Update says that the client only asks about its existing record, and wants no new one.
	Update bool
}

// ExchangeID is EXCHANGE_ID (RFC 8881 section 18.35.4).
func (t *Table) ExchangeID(in Introduction) (Identity, error) {
	sum := sha256.Sum256(in.Owner)
	lease := locks.Lease{Client: locks.ClientKey(sum[:]), Boot: in.Verifier}
	t.mu.Lock()
	defer t.mu.Unlock()
	known := t.confirmed[lease.Client]
	collides := known != nil && known.principal != in.Principal
	switch {
	case known != nil && known.lease == lease && !collides:
		known.renewed = t.now
		return known.identity(), nil
	case in.Update && known == nil:
		return Identity{}, wire.ErrNoEnt
	case in.Update && known.lease != lease:
		return Identity{}, wire.ErrNotSame
	case in.Update:
		return Identity{}, wire.ErrPerm
	case collides && known.hasState():
		t.refusalLog.Do(func() {
			t.log.Warn("an NFSv4 client was refused, as another user's client has its name; rename one",
				"client", known.host, "uid", in.Principal, "holder_uid", known.principal)
		})
		return Identity{}, wire.ErrClientIDInUse
	case collides:
		t.forget(known)
	}
	if earlier := t.unconfirmed[lease.Client]; earlier != nil {
		t.forget(earlier)
	}
	c := &Client{
		table: t, id: rand.Uint64(), host: hostOf(string(in.Owner)), lease: lease, principal: in.Principal,
		renewed: t.now,
	}
	if len(t.clients) >= maxClients {
		t.forgetOneUnconfirmed()
	}
	if len(t.clients) >= maxClients {
		t.logRefusal(c, "clients")
		return Identity{}, wire.ErrDelay
	}
	t.clients[c.id], t.unconfirmed[lease.Client] = c, c
	return c.identity(), nil
}

// hostOf returns the host name in what a client calls itself. For Linux that
// is "Linux NFSv4.1 HOST", perhaps with "UNIQUIFIER/" before the name.
//
// A command of ours says "nestfs COMMAND/UNIQUIFIER/HOST", and is known as "COMMAND@HOST".
// No Node has such a name, so what becomes of a Node never frees a laptop's locks.
func hostOf(owner string) string {
	if rest, isLinux := strings.CutPrefix(owner, "Linux NFSv4."); isLinux {
		owner = rest[strings.LastIndexAny(rest, " /")+1:]
	} else if rest, isOurs := strings.CutPrefix(owner, "nestfs "); isOurs {
		command, _, _ := strings.Cut(rest, "/")
		owner = command + "@" + rest[strings.LastIndex(rest, "/")+1:]
	}
	const longest = 64
	return strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII || !unicode.IsPrint(r) {
			return '?'
		}
		return r
	}, owner[:min(len(owner), longest)])
}

func (t *Table) forgetOneUnconfirmed() {
	for _, c := range t.unconfirmed {
		t.forget(c)
		return
	}
}

// confirm puts a client in the place of its earlier run.
func (t *Table) confirm(c *Client) {
	if earlier := t.confirmed[c.lease.Client]; earlier != nil {
		t.log.Info("a client has restarted within its lease; if it has not, two clients share a host name "+
			"and end each other's sessions, so rename one", "client", c.host)
		t.displace(earlier)
	}
	delete(t.unconfirmed, c.lease.Client)
	delete(t.awaited, c.lease)
	t.confirmed[c.lease.Client], c.confirmed = c, true
}

// forget drops a client, with its sessions and state ids. Its locks stay.
func (t *Table) forget(c *Client) {
	delete(t.clients, c.id)
	c.forgotten = true
	t.forgottenCalls += c.running
	if c.confirmed {
		delete(t.confirmed, c.lease.Client)
	} else {
		delete(t.unconfirmed, c.lease.Client)
	}
	for _, s := range t.sessions {
		if s.client == c {
			t.saved.add(s.replies()...)
			t.removeSession(s)
		}
	}
	c.dropHoldings()
}

// DestroyClientID is DESTROY_CLIENTID.
func (t *Table) DestroyClientID(clientID uint64) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := t.clients[clientID]
	if c == nil {
		return wire.ErrStaleClientID
	}
	if c.hasState() {
		return wire.ErrClientIDBusy
	}
	t.forget(c)
	return nil
}
