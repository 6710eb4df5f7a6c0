//go:build linux

package locks

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"testing"
)

// The model has this many bytes, of which the last stands for all the rest.
const span = 24

type byteModel [3][span]uint8 // by owner: 0 for free, 1 for shared, 2 for exclusive

func kind(exclusive bool) uint8 {
	if exclusive {
		return 2
	}
	return 1
}

func randomLock(r *rand.Rand) Lock {
	l := Lock{Owner: Owner{"c", r.Uint32N(3)}, First: r.Uint64N(span), Exclusive: r.IntN(2) == 0}
	if l.Last = l.First + r.Uint64N(span-l.First); l.Last == span-1 {
		l.Last = math.MaxUint64
	}
	return l
}

func (m *byteModel) fill(l Lock, value uint8) {
	for i := l.First; i <= min(l.Last, span-1); i++ {
		m[l.SVID][i] = value
	}
}

func (m *byteModel) conflicts(l Lock) bool {
	for owner := range m {
		for i := l.First; i <= min(l.Last, span-1); i++ {
			if held := m[owner][i]; owner != int(l.SVID) && held != 0 && (held == 2 || l.Exclusive) {
				return true
			}
		}
	}
	return false
}

// runs is how many locks the model takes when each is as long as it can be.
func (m *byteModel) runs() (n int) {
	for _, bytes := range m {
		for i, held := range bytes {
			if held != 0 && (i == 0 || bytes[i-1] != held) {
				n++
			}
		}
	}
	return n
}

func modelOf(t *table) (m byteModel) {
	for _, l := range t.all() {
		m.fill(l, kind(l.Exclusive))
	}
	return m
}

func open(t testing.TB, path string) *Manager {
	t.Helper()
	m, err := Open(path, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(m.journal.close)
	return m
}

func (m *Manager) try(f File, l Lock) error {
	r := m.Begin(f, l, false)
	defer r.End()
	return r.Try()
}

func TestTheTableAndItsJournalAgreeWithAByteByByteModel(t *testing.T) {
	for seed := range uint64(20) {
		r, path := rand.New(rand.NewPCG(seed, 0)), filepath.Join(t.TempDir(), "journal")
		m, want := open(t, path), byteModel{}
		for step := range 1000 {
			switch l := randomLock(r); {
			case step%250 == 249:
				m = open(t, path) // as after kill -9
			case r.IntN(2) == 0:
				if want.fill(l, 0); m.Unlock(File{}, l, false) != nil {
					t.Fatal("an unlock failed")
				}
			case (m.try(File{}, l) != nil) != want.conflicts(l):
				t.Fatalf("seed %d, step %d: wrong answer to %+v in %v", seed, step, l, want)
			case !want.conflicts(l):
				want.fill(l, kind(l.Exclusive))
			}
			if got := modelOf(&m.table); got != want || m.table.count != want.runs() {
				t.Fatalf("seed %d, step %d: the table has %d locks\n%v, want %d\n%v", seed, step, m.table.count, got, want.runs(), want)
			}
		}
	}
}

func TestTheTableRefusesToPassItsLimits(t *testing.T) {
	for limit, spread := range map[int]func(*File, uint64){
		maxLocksPerFile:   func(*File, uint64) {},
		maxLocksPerExport: func(f *File, i uint64) { f.Ref.Ino = i },
		maxLocks:          func(f *File, i uint64) { f.Ref.Ino, f.Export[0] = i, byte(i) },
	} {
		m := open(t, filepath.Join(t.TempDir(), "journal"))
		var err error
		for i := uint64(0); err == nil; i++ {
			var f File
			spread(&f, i)
			err = m.try(f, Lock{First: 2 * i, Last: 2 * i})
		}
		if held, _ := m.Counts(); err != ErrFull || held > limit || held < limit-2 {
			t.Errorf("with %d locks of %d: %v", held, limit, err)
		}
	}
}

func TestAnUnlockThatCouldNotBeRecordedIsRecordedOnceTheDiskRecovers(t *testing.T) {
	for name, recovered := range map[string]func(*Manager){"in time": (*Manager).catchUp, "at a stop": func(m *Manager) { _ = m.Close() }} {
		path := filepath.Join(t.TempDir(), "journal")
		if err := errors.Join(open(t, path).try(File{}, Lock{}), os.Mkdir(path+".new", 0o700)); err != nil {
			t.Fatal(err)
		}
		m := open(t, path)
		if err := m.try(File{}, Lock{Last: 9}); err != nil {
			t.Fatalf("a lock, with no room for a new journal: %v", err)
		}
		m.journal.close() // as after a write that failed
		if again, other := m.try(File{}, Lock{Last: 9}), m.try(File{}, Lock{Last: 99}); again != nil || other == nil {
			t.Fatalf("with no journal, a repeated lock got %v and a new one %v", again, other)
		}
		if err := errors.Join(m.Unlock(File{}, Lock{Last: 9}, false), os.Remove(path+".new")); err != nil {
			t.Fatal(err)
		}
		if recovered(m); len(open(t, path).List()) != 0 {
			t.Errorf("%s: the lock came back", name)
		}
	}
}

func TestTheJournalIsCompacted(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	m := open(t, path)
	for range 2 * slack {
		if m.try(File{}, Lock{}) != nil || m.Unlock(File{}, Lock{}, false) != nil {
			t.Fatal("a lock failed")
		}
	}
	if info, err := os.Stat(path); err != nil || info.Size() > 90*slack {
		t.Fatalf("the journal: %v, %v", info, err)
	}
}

// format1 holds two locks of one owner, as the first release wrote them.
const format1 = "6e6573746c6f636b00000001" +
	"0000004800000000000000000000000000000000000000000000000000000000000000046e6f6465000000070000000000000000000000000000000900000001000000e8d4a510000000000194b6fa05" +
	"0000004800000000000000000000000000000000000000000000000000000000000000046e6f6465000000070000000000000014ffffffffffffffff00000000000001d1a94a2000000000018cbfd3c0"

func TestATornTailLosesOnlyItself(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	first, second := Lock{Owner{"node", 7}, 0, 9, true, 1e12}, Lock{Owner{"node", 7}, 20, math.MaxUint64, false, 2e12}
	if j := &open(t, path).journal; j.add(&table{}, change{File{}, first, true}, false) != nil || j.add(&table{}, change{File{}, second, true}, false) != nil {
		t.Fatal("a lock failed")
	}
	data, _ := os.ReadFile(path)
	if got := fmt.Sprintf("%x", data); got != format1 {
		t.Fatalf("the format has changed: %s", got)
	}
	for cut := 1; cut < 60; cut++ {
		if err := os.WriteFile(path, data[:len(data)-cut], 0o600); err != nil {
			t.Fatal(err)
		}
		if open(t, path).try(File{}, Lock{Owner{"other", 1}, 30, 30, true, 0}) != nil {
			t.Fatal("the torn lock is held")
		}
		if got := open(t, path).List(); !reflect.DeepEqual(got[0].Lock, first) || len(got) != 2 {
			t.Fatalf("with %d bytes cut: %+v", cut, got)
		}
	}
}

func FuzzJournal(f *testing.F) {
	var seed []byte
	if _, err := fmt.Sscanf(format1, "%x", &seed); err != nil {
		f.Fatal(err)
	}
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		table, _, _, _ := replay(data)
		n := 0
		for _, l := range table.all() {
			if n++; l.First > l.Last {
				t.Fatalf("a lock runs backwards: %+v", l)
			}
		}
		if n != table.count {
			t.Fatalf("%d locks are counted as %d", n, table.count)
		}
	})
}
