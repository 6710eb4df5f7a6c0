//go:build linux

package locks

import (
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nestfs/nestfs/test/must"
)

func journalOf(records ...record) []byte { return encodeJournal(records) }

func TestAnUnlockThatCouldNotBeRecordedIsRecordedOnceTheDiskRecovers(t *testing.T) {
	for name, afterRecovery := range map[string]func(*testing.T, *Manager){
		"in time":   func(*testing.T, *Manager) { time.Sleep(2 * repairPeriod) },
		"at a stop": func(t *testing.T, m *Manager) { must.OK(t, m.Close()) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				path := filepath.Join(t.TempDir(), "journal")
				must.OK(t, open(t, path).try(File{}, Lock{}))
				unblock := blockRewrites(t, path)
				m := open(t, path)
				must.OK(t, m.try(File{}, Lock{Last: 9})) // needs no room for a new journal
				failAppends(t, m)
				again, other := m.try(File{}, Lock{Last: 9}), m.try(File{}, Lock{Last: 99})
				if again != nil || other == nil {
					t.Fatalf("with no journal, a repeated lock got %v and a new one %v", again, other)
				}
				must.OK(t, m.Unlock(File{}, Lock{Last: 9}, false))
				time.Sleep(repairPeriod * 7 / 2)
				unblock()
				afterRecovery(t, m)
				wantLocks(t, open(t, path))
			})
		})
	}
}

func TestLocksThatAFullDiskRefusesAreLoggedOnceAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "journal")
		m, log := openLogged(t, path)
		unblock := blockRewrites(t, path)
		for range 150 {
			if err := m.try(File{}, Lock{}); err == nil {
				t.Fatal("a lock was granted with no record")
			}
			time.Sleep(time.Second)
		}
		if lines := strings.Count(log.String(), "\n"); lines != 3 {
			t.Errorf("%d lines in two and a half minutes:\n%s", lines, log)
		}
		unblock()
		must.OK(t, m.try(File{}, Lock{}))
	})
}

func TestTheJournalIsCompacted(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	m := open(t, path)
	for range 2 * minGrowth {
		must.OK(t, m.try(File{}, Lock{}))
		must.OK(t, m.Unlock(File{}, Lock{}, false))
	}
	if info, err := os.Stat(path); err != nil || info.Size() > 100*minGrowth+roomAhead {
		t.Fatalf("the journal: %v, %v", info, err)
	}
}

// format1 holds two locks of one owner, as the first release wrote them.
const format1 = "6e6573746c6f636b00000001" +
	"0000004800000000000000000000000000000000000000000000000000000000000000046e6f6465" +
	"000000070000000000000000000000000000000900000001000000e8d4a510000000000194b6fa05" +
	"0000004800000000000000000000000000000000000000000000000000000000000000046e6f6465" +
	"000000070000000000000014ffffffffffffffff00000000000001d1a94a2000000000018cbfd3c0"

// format2 is as its release wrote it: a version 3 lock, an unlock of its second half, and a version 4 lock.
const format2 = "6e6573746c6f636b00000002" +
	"00000048dedf52ab79eeb0e5b894d5f556c8c240000000000098802f38820be1000000046e6f6465" +
	"000000070000000000000000000000000000000900000001000001a2cb043da9000000018862ef1e" +
	"00000048dedf52ab79eeb0e5b894d5f556c8c240000000000098802f38820be1000000046e6f6465" +
	"0000000700000000000000050000000000000009000000000000000000000000000000004f058b4a" +
	"00000068dedf52ab79eeb0e5b894d5f556c8c240000000000098802f38820be100000004666f7572" +
	"fa0057130000000000000014ffffffffffffffff00000000000001a2cb043dc00000000104efaf08" +
	"0f5a3e74e1c29d1ca6a48569a05161ff5c50adef0000000138000000ed38514b"

// format3 holds a machine, and its lock.
const format3 = "6e6573746c6f636b00000003" +
	"0000002c00000002000000046e6f646500000000000000000000000000000005000000040a000001" +
	"01020304000000014aec0b0900000054000000010000000000000000000000000000000000000000" +
	"0000000000000000000000046e6f6465000000070000000000000000000000050000000000000000" +
	"000000000000000900000001000000e8d4a51000ef291c5c"

// format4 holds the same, with the lock's volume.
const format4 = "6e6573746c6f636b00000004" +
	"0000002c00000002000000046e6f646500000000000000000000000000000005000000040a000001" +
	"01020304000000014aec0b090000005c000000010000000000000000000000000000000000000000" +
	"0000000000000000000000046e6f6465000000070000000000000000000000050000000000000000" +
	"000000000000000900000001000000e8d4a510001122334455667788b9c8f501"

func TestEveryFormatOpensWhole(t *testing.T) {
	node, placed := Owner{Client: "node", SVID: 7}, Owner{Client: "node", SVID: 7, Machine: 5}
	four := Owner{Client: "four", SVID: 0xfa005713, Name: "8", Lease: Lease{Boot: 0xa05161ff5c50adef}}
	_, err := hex.Decode(four.Lease.Client[:], []byte("04efaf080f5a3e74e1c29d1ca6a48569"))
	must.OK(t, err)
	for journal, want := range map[string][]Lock{
		format1: {{node, 0, 9, true, 0}, {node, 20, math.MaxUint64, false, 0}},
		format2: {{node, 0, 4, true, 0}, {four, 20, math.MaxUint64, false, 0}},
		format3: {{placed, 0, 9, true, 0}},
		format4: {{placed, 0, 9, true, 0}},
	} {
		path := filepath.Join(t.TempDir(), "journal")
		data, err := hex.DecodeString(journal)
		must.OK(t, err)
		must.OK(t, os.WriteFile(path, data, 0o600))
		m, log := openLogged(t, path)
		wantLocks(t, m, want...)
		if log.Len() > 0 {
			t.Errorf("format %d: %s", data[11], log)
		}
		added := exclusive("other", math.MaxUint64)
		must.OK(t, m.try(File{Export: [16]byte{1}}, added))
		wantLocks(t, open(t, path), append(want, added)...)
	}
	machine := sighting{placed.withoutProcess(), netip.MustParseAddr("10.0.0.1"), 0x01020304, true}
	written := journalOf(machine, change{File{}, Lock{placed, 0, 9, true, 1e12}, true, 0x1122334455667788})
	if got := hex.EncodeToString(written); got != format4 {
		t.Errorf("the format has changed: %s", got)
	}
}

func TestALockWhoseMachinesRecordIsLostCanStillBeUnlocked(t *testing.T) {
	path, l := filepath.Join(t.TempDir(), "journal"), exclusive("a", 0)
	l.Machine = 5
	must.OK(t, os.WriteFile(path, journalOf(change{File{}, l, true, 0}), 0o600))
	m := open(t, path)
	wantLocks(t, m, exclusive("a", 0))
	var err error
	l.Machine, err = m.Identify(Caller{Client: "a"})
	must.OK(t, errors.Join(err, m.Unlock(File{}, l, true)))
	wantLocks(t, m)
}

func TestRecordsGoIntoBlocksThatTheJournalHasAlready(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	size := func() int64 {
		info, err := os.Stat(path)
		must.OK(t, err)
		return info.Size()
	}
	must.OK(t, open(t, path).try(File{}, exclusive("a", 0)))
	m, log := openLogged(t, path)
	before := size()
	for range 1000 {
		must.OK(t, m.try(File{}, exclusive("b", 1)))
		must.OK(t, m.Unlock(File{}, exclusive("b", 1), false))
	}
	if after := size(); after != before || log.Len() > 0 {
		t.Errorf("it grew from %d to %d bytes, and the log says %q", before, after, log)
	}
	wantLocks(t, open(t, path), exclusive("a", 0))
}

func TestATornTailLosesOnlyItself(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	first := Lock{Owner{Client: "node", SVID: 7}, 0, 9, true, 1e12}
	second := Lock{Owner{Client: "node", SVID: 7}, 20, math.MaxUint64, false, 2e12}
	data := journalOf(change{File{}, first, true, 0}, change{File{}, second, true, 0})
	for cut := 1; cut < 60; cut++ {
		must.OK(t, os.WriteFile(path, slices.Concat(data[:len(data)-cut], make([]byte, cut%2*100)), 0o600))
		if err := open(t, path).try(File{}, Lock{Owner{Client: "other"}, 30, 30, true, 0}); err != nil {
			t.Fatalf("the torn lock is held: %v", err)
		}
		if got := open(t, path).List(); len(got) != 2 || got[0].Lock != first {
			t.Fatalf("with %d bytes cut: %+v", cut, got)
		}
	}
}

func TestAChangedByteLosesOnlyItsRecordAndIsLogged(t *testing.T) {
	locks := []Lock{exclusive("a", 0), exclusive("b", 1), exclusive("c", 2)}
	good := journalOf(
		change{File{}, locks[0], true, 0}, change{File{}, locks[1], true, 0}, change{File{}, locks[2], true, 0},
	)
	header := len(journalOf())
	recordSize := (len(good) - header) / len(locks)
	dir := t.TempDir()
	for at := header; at < len(good); at++ {
		lost := (at - header) / recordSize
		path, data := filepath.Join(dir, fmt.Sprint(at)), slices.Clone(good)
		data[at] ^= 0x10
		must.OK(t, os.WriteFile(path, data, 0o600))
		m, log := openLogged(t, path)
		kept := slices.Delete(slices.Clone(locks), lost, lost+1)
		wantLocks(t, m, kept...)
		if !strings.Contains(log.String(), "its other records are kept") {
			t.Fatalf("with byte %d changed, the log says %q", at, log)
		}

		must.OK(t, m.Close())
		m, log = openLogged(t, path)
		if log.Len() == 0 {
			t.Fatalf("with byte %d changed, a start that served nothing hid the damage", at)
		}
		must.OK(t, m.try(File{}, kept[0]))
		m, log = openLogged(t, path)
		wantLocks(t, m, kept...)
		if log.Len() > 0 {
			t.Fatalf("with byte %d changed, a lock did not repair the journal: %s", at, log)
		}
	}
}

func TestALostUnlockDoesNotLeaveTwoOwnersWithOneRange(t *testing.T) {
	a, b := exclusive("a", 0), exclusive("b", 0)
	data := journalOf(change{File{}, a, true, 0}, change{File{}, a, false, 0}, change{File{}, b, true, 0})
	data[len(data)/2] ^= 1
	path := filepath.Join(t.TempDir(), "journal")
	must.OK(t, os.WriteFile(path, data, 0o600))
	wantLocks(t, open(t, path), b)
}

func TestAnUnlockThatFailsDuringARewriteDoesNotLeaveTwoOwnersWithOneRange(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	a, b := exclusive("a", 0), exclusive("b", 0)
	m := open(t, path)
	must.OK(t, m.try(File{}, a))
	j := m.journal
	j.syncFile = func(*os.File) error { // the snapshot has been taken
		j.syncFile = (*os.File).Sync
		failAppends(t, m)
		return m.Unlock(File{}, a, false)
	}
	j.mu.Lock()
	err := j.rewrite()
	j.mu.Unlock()
	must.OK(t, err)
	must.OK(t, m.try(File{}, b))
	wantLocks(t, open(t, path), b)
}

// BenchmarkOpen reads journals whose locks are all on four files, in no order.
func BenchmarkOpen(b *testing.B) {
	for _, n := range []int{1000, 4000, 16_000} {
		b.Run(fmt.Sprint(n, " locks"), func(b *testing.B) {
			var changes []record
			for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(n) {
				var f File
				f.Ref.Ino = uint64(i % 4)
				changes = append(changes, change{f, exclusive("client", uint64(i)), true, 0})
			}
			path := filepath.Join(b.TempDir(), "journal")
			must.OK(b, os.WriteFile(path, journalOf(changes...), 0o600))
			for b.Loop() {
				m := open(b, path)
				if held, _ := m.Counts(); held != n {
					b.Fatalf("%d locks", held)
				}
				must.OK(b, m.Close())
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/lock")
		})
	}
}

func FuzzJournal(f *testing.F) {
	for _, journal := range []string{format1, format2, format3, format4} {
		seed, err := hex.DecodeString(journal)
		must.OK(f, err)
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		found, _ := replay(data)
		locks := found.table.list()
		for _, l := range locks {
			if l.First > l.Last {
				t.Fatalf("a lock runs backwards: %+v", l)
			}
		}
		if len(locks) != found.table.count {
			t.Fatalf("%d locks are counted as %d", len(locks), found.table.count)
		}
	})
}
