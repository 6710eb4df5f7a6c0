//go:build linux

package workload

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/internal/puppet"
	"github.com/nestfs/nestfs/test/must"
)

// CloseToOpen checks that what is written and closed in one place is there for the next open in another.
// The places are two paths of one directory. The file grows, shrinks, and changes without changing its size.
// Each write comes a pause after the last read.
func CloseToOpen(t *testing.T, a, b string, pause time.Duration) {
	a, b = a+"/close-to-open", b+"/close-to-open"
	must.OK(t, os.WriteFile(a, nil, 0o644))
	for i, size := range []int{10, 5000, 5000, 5000, 3, 0, 3<<20 + 1, 3<<20 + 1, 7} {
		want := strings.Repeat(string(rune('a'+i)), size)
		time.Sleep(pause)
		must.OK(t, os.WriteFile(a, []byte(want), 0o644))
		if got := string(must.Get(os.ReadFile(b))(t)); got != want {
			t.Fatalf("wrote %d bytes, %.10q, and read %d bytes, %.10q", size, want, len(got), got)
		}
	}
}

// wakeLimit is below the time after which a waiter asks again by itself:
// 5 s in nestfs mount, and 30 s in the kernel.
const wakeLimit = 4 * time.Second

// Woken ends the test unless a waiter gets its lock without having to ask again.
func Woken(t *testing.T, waiter <-chan error) {
	t.Helper()
	select {
	case err := <-waiter:
		must.OK(t, err)
	case <-time.After(wakeLimit):
		t.Fatalf("a waiter has not been woken after %v", wakeLimit)
	}
}

// Locks checks that a lock through one path of a file keeps out a lock through another,
// that its waiter is woken, and that each holder reads what the last one wrote.
func Locks(t *testing.T, kind puppet.Kind, pathA, pathB string) {
	a, b := puppet.Open(t, pathA), puppet.Open(t, pathB)
	must.OK(t, a.Share(kind), b.Share(kind), b.Unlock(kind))
	must.Is(t, "an exclusive lock beside a shared one", b.Lock(kind), unix.EAGAIN)
	must.OK(t, a.Unlock(kind), a.Lock(kind))
	must.Is(t, "a second exclusive lock", b.Lock(kind), unix.EAGAIN)
	must.Is(t, "a shared lock beside an exclusive one", b.Share(kind), unix.EAGAIN)

	// Each has the old text in its cache when it gets the lock. Every other turn keeps the size.
	for turn := range 4 {
		text := strings.Repeat(fmt.Sprint(turn), 10+turn/2*5000)
		must.Get(b.Read())(t)
		waiter := b.Block(func() error { return b.Await(kind) })
		must.OK(t, a.WriteAt(text, 0), a.Unlock(kind))
		Woken(t, waiter)
		if got := must.Get(b.Read())(t); got != text {
			t.Fatalf("turn %d wrote %d bytes, and the next holder read %d: %.10q", turn, len(text), len(got), got)
		}
		a, b = b, a
	}
	must.OK(t, a.Close(), b.Close())
}
