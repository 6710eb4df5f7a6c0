//go:build linux

package clients

import (
	"fmt"
	"math"
	"testing"

	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/test/must"
)

func TestUnconfirmedClientsGiveWay(t *testing.T) {
	f := newFixture(t)
	c, first := f.connect("a"), f.introduce("first", 1)
	for i := range 30_000 {
		f.introduce(fmt.Sprint(i), 1)
	}
	f.is("the unconfirmed give way", must.ErrOf(f.CreateSession(sessionRequest(first))), wire.ErrStaleClientID)
	f.is("and the confirmed do not", c.renew(), nil)
}

func TestAFullTableTakesNoClientOrSessionUntilALeaseEnds(t *testing.T) {
	f := newFixture(t)
	for i := range maxClients {
		f.connect(fmt.Sprint(i))
	}
	f.is("a client", must.ErrOf(f.ExchangeID(Introduction{Owner: []byte("late")})), wire.ErrDelay)
	f.is("a session", must.ErrOf(f.CreateSession(sessionRequest(f.introduce("0", 1)))), wire.ErrNoSpc)
	f.pass(lease + 1)
	f.is("afterwards", f.connect("late").renew(), nil)
}

func TestOneClientsSessionsAreBounded(t *testing.T) {
	f := newFixture(t)
	for range maxSessionsPerClient {
		f.reconnect("a", 1, here)
	}
	f.is("one too many", must.ErrOf(f.CreateSession(sessionRequest(f.introduce("a", 1)))), wire.ErrNoSpc)
	f.is("another client", f.connect("b").renew(), nil)
}

func TestSessionsGetFewSlotsOnceThereAreAmple(t *testing.T) {
	f := newFixture(t)
	const most = math.MaxUint32
	for i := range ampleSlots/widestChannel.Slots + 1 {
		r := sessionRequest(f.introduce(fmt.Sprint(i), 1))
		r.Fore = wire.Channel{MaxRequest: most, MaxResponse: most, MaxCached: most, MaxOps: most, Slots: most}
		want := widestChannel
		if i*want.Slots == ampleSlots {
			want.Slots = fewSlots
		}
		if grant, err := f.CreateSession(r); grant.Fore != want {
			t.Fatalf("session %d got %v, %v; want %v", i, grant.Fore, err, want)
		}
	}
}

func TestOnlyAStaleOpenWithoutLocksGivesWay(t *testing.T) {
	f := newFixture(t)
	c, unlocked := f.connect("a"), fileNumber(2)
	must.OK(t, c.tryLock(file))
	for n := 2; n < maxStatesPerClient; n++ {
		c.open(fileNumber(n), readWrite)
	}
	f.is("one too many", c.MayOpen(false), wire.ErrNoSpc)
	f.is("another client", f.connect("b").MayOpen(false), nil)
	c.NoteStale(file)
	f.is("with a stale file that is locked", c.MayOpen(false), wire.ErrNoSpc)
	c.NoteStale(unlocked)
	f.is("with one that is not", c.MayOpen(false), nil)
}

func TestOnlyTheLatestSavedRepliesAreKept(t *testing.T) {
	f := newFixture(t)
	for n := range uint32(maxSavedReplies + 1) {
		f.RestoreReplies([]SavedReply{{SlotUse{Sequence: n}, []byte("reply")}})
	}
	f.is("the oldest", must.ErrOf(f.Begin(Sequence{}, nil)), wire.ErrBadSession)
	f.is("the next", must.ErrOf(f.Begin(Sequence{SlotUse: SlotUse{Sequence: 1}}, nil)), nil)
}
