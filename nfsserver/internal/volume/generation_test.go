//go:build linux

package volume

import (
	"fmt"
	"testing"

	"golang.org/x/sys/unix"
)

// Which source a server gets depends on its kernel and its seccomp profile.
func TestEverySourceTellsAFileFromItsSuccessor(t *testing.T) {
	for _, source := range []Source{FromHandle, FromFID, FromBirth, FromMemory} {
		t.Run(string(source), func(t *testing.T) {
			pool, err := NewPool()
			if err != nil {
				t.Fatal(err)
			}
			defer pool.Close()
			v, err := pool.Open(Config{Dir: t.TempDir(), Source: source, Durability: None})
			if err != nil {
				t.Fatal(err)
			}
			defer v.Close()
			if source == FromMemory {
				v.source = source
			} else if v.Source() != source {
				t.Skip("this kernel or file system does not offer it")
			}
			seen := map[Ref]bool{}
			for range 300 {
				entry, _, err := v.Create(Cred{}, Root, "f", Spec{Type: unix.S_IFREG})
				if err != nil || seen[entry.Ref] {
					t.Fatalf("got %v again, or %v", entry.Ref, err)
				}
				seen[entry.Ref] = true
				pool.evict(func(*file) bool { return true })
				_, live := v.Stat(entry.Ref)
				_, removed := v.Remove(Cred{}, Root, "f", false)
				_, gone := v.Stat(entry.Ref)
				if got := fmt.Sprint(live, removed, gone); got != fmt.Sprint(nil, nil, unix.ESTALE) {
					t.Fatal(got)
				}
			}
		})
	}
}

func TestNamesThatShareACookieComeInOneBatch(t *testing.T) {
	l := listing{names: []*listedName{{cookie: 5}, {cookie: 7}, {cookie: 7}, {cookie: 9}}}
	for cookie, want := range map[uint64]int{0: 3, 5: 2, 6: 2, 7: 1, 9: 0} {
		if batch, _ := l.after(cookie, make([]*listedName, 0, 2)); len(batch) != want {
			t.Errorf("after %d: %d names, want %d", cookie, len(batch), want)
		}
	}
}
