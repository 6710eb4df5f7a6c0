//go:build linux

package locks

import (
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/nestfs/nestfs/test/must"
)

// The model has this many bytes, of which the last stands for all the rest.
const modelBytes = 24

type byteModel [3][modelBytes]uint8 // by owner: 0 for free, 1 for shared, 2 for exclusive

func kind(exclusive bool) uint8 {
	if exclusive {
		return 2
	}
	return 1
}

func randomLock(r *rand.Rand) Lock {
	l := Lock{Owner: Owner{Client: "c", SVID: r.Uint32N(3)}, First: r.Uint64N(modelBytes), Exclusive: r.IntN(2) == 0}
	l.Last = l.First + r.Uint64N(modelBytes-l.First)
	if l.Last == modelBytes-1 {
		l.Last = math.MaxUint64
	}
	return l
}

func (m *byteModel) fill(l Lock, value uint8) {
	for i := l.First; i <= min(l.Last, modelBytes-1); i++ {
		m[l.SVID][i] = value
	}
}

func (m *byteModel) conflicts(l Lock) bool {
	for owner := range m {
		for i := l.First; i <= min(l.Last, modelBytes-1); i++ {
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

func TestTheTableAndItsJournalAgreeWithAByteByByteModel(t *testing.T) {
	for seed := range uint64(20) {
		r, path := rand.New(rand.NewPCG(seed, 0)), filepath.Join(t.TempDir(), "journal")
		m, want := open(t, path), byteModel{}
		for step := range 1000 {
			l, durable := randomLock(r), step%50 == 0
			switch {
			case step%250 == 249:
				m = open(t, path) // as after kill -9
			case r.IntN(2) == 0:
				want.fill(l, 0)
				must.OK(t, m.Unlock(File{}, l, durable))
			default:
				err := m.take(File{}, l, durable)
				if (err != nil) != want.conflicts(l) {
					t.Fatalf("seed %d, step %d: wrong answer to %+v in %v", seed, step, l, want)
				}
				if err == nil {
					want.fill(l, kind(l.Exclusive))
				}
			}
			if got := modelOf(&m.table); got != want || m.table.count != want.runs() {
				t.Fatalf("seed %d, step %d: the table has %d locks\n%v, want %d\n%v",
					seed, step, m.table.count, got, want.runs(), want)
			}
		}
	}
}

func TestTheTableRefusesToPassItsLimits(t *testing.T) {
	for limit, spread := range map[int]func(*File, uint64){
		maxLocksPerFile:   func(*File, uint64) {},
		maxLocksPerVolume: func(f *File, i uint64) { f.Ref.Ino = i },
		maxLocks:          func(f *File, i uint64) { f.Ref.Ino, f.Export[0] = i, byte(i) },
	} {
		m := open(t, filepath.Join(t.TempDir(), "journal"))
		var err error
		for i := uint64(0); err == nil; i++ {
			var f File
			spread(&f, i)
			err = m.try(f, Lock{First: 2 * i, Last: 2 * i})
		}
		if held, _ := m.Counts(); err != errFull || held > limit || held < limit-2 {
			t.Errorf("with %d locks of %d: %v", held, limit, err)
		}
	}
}

func TestOwnersThatRaceWithSyncsAndRewritesLeaveTheJournalTrue(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	m := open(t, path)
	m.journal.syncFile = func(*os.File) error {
		runtime.Gosched()
		return nil
	}
	var callers sync.WaitGroup
	for seed := range uint64(8) {
		callers.Go(func() {
			r := rand.New(rand.NewPCG(seed, 1))
			for range 500 {
				if err := randomCall(m, r); err != nil && err != ErrConflict && err != ErrCancelled {
					t.Error(err)
				}
			}
		})
	}
	callers.Wait()
	for _, held := range m.List() {
		if other, found := m.Test(File{}, held.Lock); found {
			t.Errorf("both %+v and %+v are held", held.Lock, other)
		}
	}
	if got, want := modelOf(&open(t, path).table), modelOf(&m.table); got != want {
		t.Errorf("the journal has\n%v, and the table\n%v", got, want)
	}
}

func randomCall(m *Manager, r *rand.Rand) error {
	l, durable := randomLock(r), r.IntN(2) == 0
	switch n := r.IntN(100); {
	case n == 0:
		m.journal.mu.Lock()
		m.journal.rewriteAt = 0
		m.journal.mu.Unlock()
	case n < 4:
		m.Release(func(_ File, held Lock) bool { return held.Owner == l.Owner })
	case n < 40:
		return m.Unlock(File{}, l, durable)
	}
	return m.take(File{}, l, durable)
}
