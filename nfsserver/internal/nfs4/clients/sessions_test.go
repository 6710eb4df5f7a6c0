//go:build linux

package clients

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/test/must"
)

func TestCreateSessionRunsOnceForEachNumber(t *testing.T) {
	f := newFixture(t)
	r := sessionRequest(f.introduce("a", 1))
	first, err := f.CreateSession(r)
	must.OK(t, err)
	if again, err := f.CreateSession(r); again != first || err != nil {
		t.Errorf("a retransmission got %v, %v; want %v", again, err, first)
	}
	if got, want := f.introduce("a", 1), (Identity{r.ClientID, r.Sequence + 1, true}); got != want {
		t.Errorf("the client is %v, want %v", got, want)
	}
	r.Sequence += 2
	f.is("a number that skips", must.ErrOf(f.CreateSession(r)), wire.ErrSeqMisordered)
	f.is("ending a client with a session", f.DestroyClientID(r.ClientID), wire.ErrClientIDBusy)
	must.OK(t, f.DestroySession(first.Session), f.DestroyClientID(r.ClientID))
	f.is("a client that has ended", must.ErrOf(f.CreateSession(r)), wire.ErrStaleClientID)
}

func TestASlotRepeatsItsLastReplyToThatCallAlone(t *testing.T) {
	f := newFixture(t)
	c := f.connect("a")
	turn, err := c.begin()
	must.OK(t, err)
	turn.End([]byte("reply"))
	repeats := func(rule string) {
		t.Helper()
		turn, err := f.Begin(Sequence{SlotUse: c.last}, nil)
		if !turn.IsRepeat || string(turn.Reply) != "reply" {
			t.Errorf("%s: got %q, %v", rule, turn.Reply, err)
		}
	}
	repeats("in its session")

	id := c.last.Session
	next := SlotUse{Session: id, Sequence: 2}
	for want, q := range map[wire.Status]Sequence{
		wire.ErrSeqFalseRetry:    {SlotUse: SlotUse{Session: id, Sequence: 1, Fingerprint: 7}},
		wire.ErrSeqMisordered:    {SlotUse: SlotUse{Session: id, Sequence: 3}},
		wire.ErrBadSlot:          {SlotUse: SlotUse{Session: id, Sequence: 1, Slot: channel.Slots}},
		wire.ErrBadSession:       {SlotUse: SlotUse{Sequence: 2}},
		wire.ErrTooManyOps:       {SlotUse: next, Ops: channel.MaxOps + 1},
		wire.ErrReqTooBig:        {SlotUse: next, Size: channel.MaxRequest + 1},
		wire.ErrRepTooBig:        {SlotUse: next, ReplySize: channel.MaxResponse + 1},
		wire.ErrRepTooBigToCache: {SlotUse: next, ReplySize: channel.MaxCached + 1, MustKeep: true},
	} {
		f.is("a call that breaks a rule", must.ErrOf(f.Begin(q, nil)), want)
	}
	repeats("after those refusals")
	f.pass(lease + 1)
	repeats("after its session has ended")
}

// A patient is a caller that waits until its context ends.
type patient struct{ ctx context.Context }

func (patient) Detach() bool               { return true }
func (p patient) Context() context.Context { return p.ctx }

func TestARetransmissionWaitsAWhileForItsOriginal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		c := f.connect("a")
		original, err := c.begin()
		must.OK(t, err)
		time.AfterFunc(maxWait+time.Second, func() { original.End([]byte("reply")) })
		q, waiter := Sequence{SlotUse: c.last}, patient{t.Context()}
		f.is("the first copy", must.ErrOf(f.Begin(q, waiter)), wire.ErrDelay)
		if turn, err := f.Begin(q, waiter); string(turn.Reply) != "reply" {
			t.Errorf("the second got %q, %v", turn.Reply, err)
		}
	})
}

func TestAHostNameIsFitToPrint(t *testing.T) {
	for owner, want := range map[string]string{
		"Linux NFSv4.1 node":        "node",
		"Linux NFSv4.2 unique/node": "node",
		"nestfs mount/unique/node":  "mount@node",
		"another\nclient\xff":       "another?client?",
		strings.Repeat("n", 100):    strings.Repeat("n", 64),
	} {
		if got := hostOf(owner); got != want {
			t.Errorf("%q: got %q, want %q", owner, got, want)
		}
	}
}
