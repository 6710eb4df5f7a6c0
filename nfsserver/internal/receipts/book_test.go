//go:build linux

package receipts

import (
	"bytes"
	"encoding/binary"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nestfs/nestfs/test/must"
)

const volume = 7

// A fixture is a book whose server the test kills, stops and starts.
type fixture struct {
	*Book
	t      *testing.T
	path   string
	uptime time.Duration
	log    bytes.Buffer
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, path: t.TempDir() + "/receipts"}
	f.start("first boot")
	t.Cleanup(f.kill)
	return f
}

func (f *fixture) start(boot string) {
	f.t.Helper()
	f.uptime = 0
	var err error
	log := slog.New(slog.NewTextHandler(&f.log, nil))
	f.Book, err = open(f.path, boot, func() time.Duration { return f.uptime }, log)
	must.OK(f.t, err)
}

func (f *fixture) kill() { f.file.Close() }

func call(connection uint64, number int) Call {
	c := Call{Connection: connection}
	binary.BigEndian.PutUint64(c.Key[:], connection)
	binary.BigEndian.PutUint64(c.Key[8:], uint64(number))
	return c
}

func (f *fixture) claim(c Call) *Receipt { return f.Claim(c, volume, func() {}) }

func (f *fixture) run(c Call) {
	f.uptime++
	r := f.claim(c)
	r.Intend([]byte("intent"))
	r.Confirm(c.Key[:])
	r.Release()
}

func (f *fixture) expect(what string, c Call, wantRepeat bool) {
	f.t.Helper()
	r := f.claim(c)
	defer r.Release()
	outcome, isRepeat := r.Outcome()
	if isRepeat != wantRepeat || isRepeat && !bytes.Equal(outcome, c.Key[:]) {
		f.t.Fatalf("%s: is a repeat: %v, with outcome %x", what, isRepeat, outcome)
	}
}

func TestAKillLeavesEachCallBlankDoneOrInDoubt(t *testing.T) {
	f := newFixture(t)
	finished, failed, happened, didNot := call(1, 1), call(1, 2), call(1, 3), call(1, 4)
	f.run(finished)
	r := f.claim(failed)
	r.Intend(nil)
	r.Cancel()
	f.claim(happened).Intend(bytes.Repeat([]byte("y"), MaxBody))
	f.claim(didNot).Intend([]byte("n"))
	for range 2 { // a start that settles nothing loses nothing
		f.kill()
		f.start("first boot")
	}
	doubts := f.Doubts(volume)
	if len(doubts) != 2 || len(f.Doubts(volume+1)) != 0 {
		t.Fatalf("%d doubts", len(doubts))
	}
	for _, d := range doubts {
		if len(d.Intent) == MaxBody {
			d.Settle(happened.Key[:])
		}
		d.Settle(nil)
	}
	f.kill()
	f.start("first boot")
	f.expect("one that was done", finished, true)
	f.expect("one that failed", failed, false)
	f.expect("one that was found to have happened", happened, true)
	f.expect("one that was not", didNot, false)
}

func TestACopyOfACallWaitsForTheFirst(t *testing.T) {
	f := newFixture(t)
	c := call(1, 1)
	first := f.claim(c)
	second := f.Claim(Call{c.Key, 2}, volume, func() {
		first.Confirm([]byte("outcome"))
		first.Release()
	})
	if outcome, isRepeat := second.Outcome(); !isRepeat || string(outcome) != "outcome" {
		t.Fatalf("got %q, %v", outcome, isRepeat)
	}
}

func TestBusyConnectionsPushOutOnlyTheirOwnReceipts(t *testing.T) {
	f := newFixture(t)
	const quiet, busy = 100, 50
	slow := f.claim(call(1, -1))
	slow.Confirm(slow.Key[:])
	for i := range quiet {
		f.run(call(0, i))
	}
	for i := range 3 * capacity {
		f.run(call(uint64(1+i%busy), i))
	}
	slow.Release()
	for range 2 {
		for i := range quiet {
			f.expect("the quiet connection's", call(0, i), true)
		}
		f.expect("one that was running all the while", call(1, -1), true)
		f.expect("a busy one's last", call(1+(3*capacity-1)%busy, 3*capacity-1), true)
		f.expect("a busy one's first", call(1, 0), false)
		f.kill()
		f.start("first boot")
	}
}

func TestReceiptsAgeOnlyWhileAServerRuns(t *testing.T) {
	f := newFixture(t)
	f.run(call(1, 1))
	f.uptime = Lifetime - time.Minute
	f.run(call(2, 1))
	f.kill()
	f.start("first boot")
	f.expect("the older, at the start", call(1, 1), true)
	f.uptime = 2 * time.Minute
	f.expect("the older, later", call(1, 1), false)
	f.expect("the newer", call(2, 1), true)
}

func TestAfterANewBootOnlyABookThatWasClosedIsTrusted(t *testing.T) {
	f := newFixture(t)
	f.run(call(1, 1))
	must.OK(f.t, f.Close())
	f.start("second boot")
	f.expect("after a stop", call(1, 1), true)
	if f.IsUnsynced(volume) {
		t.Fatal("a stop leaves nothing to sync")
	}

	f.kill()
	f.start("second boot")
	must.OK(f.t, f.Close()) // but the volume has not been synced
	f.start("third boot")
	f.expect("after a kill, and a start that synced nothing", call(1, 1), false)
	f.kill()
	f.start("third boot")
	f.expect("nor at any later start", call(1, 1), false)

	f.run(call(1, 2))
	f.kill()
	f.start("third boot")
	f.Synced(volume)
	must.OK(f.t, f.Close())
	f.start("fourth boot")
	f.expect("after a kill, and a start that synced", call(1, 2), true)

	f.kill()
	f.start("fourth boot")
	f.uptime = Lifetime
	f.run(call(1, 3))
	must.OK(f.t, f.Close())
	f.start("fifth boot")
	f.expect("long after a kill, though a volume was never opened again", call(1, 3), true)
}

func TestDamageCostsOnlyWhatItHits(t *testing.T) {
	f := newFixture(t)
	f.run(call(1, 1))
	f.run(call(1, 2))
	damage := func(offset int64) {
		_, err := f.file.WriteAt([]byte("?"), offset)
		must.OK(f.t, err)
		f.kill()
		f.start("first boot")
	}
	damage(placeSize + 50)
	f.expect("the damaged record", call(1, 1), false)
	f.expect("the next", call(1, 2), true)
	damage(11)
	if !strings.Contains(f.log.String(), "damaged") {
		t.Fatalf("a damaged header is not reported: %q", &f.log)
	}
	f.run(call(1, 3))
	f.kill()
	f.start("first boot")
	f.expect("one in the new book", call(1, 3), true)
}

func FuzzOpen(f *testing.F) {
	r := record{state: inDoubt, body: []byte("body")}
	h := header{format: format, boot: "boot"}
	f.Add(h.encode(), r.encode(0))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		data := make([]byte, 2*placeSize)
		copy(data, first)
		copy(data[placeSize:], second)
		fx := &fixture{t: t, path: t.TempDir() + "/receipts"}
		must.OK(fx.t, os.WriteFile(fx.path, data, 0o600))
		fx.start("boot")
		defer fx.kill()
		fx.run(call(1, 1))
	})
}
