//go:build linux

package export

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/test/must"
)

func tableOf(t *testing.T, paths ...string) *Table {
	table := new(Table)
	for i, p := range paths {
		must.OK(t, table.Add(&Export{ID: ID{byte(i)}, Path: p}))
	}
	return table
}

func TestAPathLeadsToTheDeepestExportThatHoldsIt(t *testing.T) {
	table := tableOf(t, "/a", "/a/b/c")
	for p, want := range map[string]string{
		"/a": "/a []", "a//b/": "/a [b]", "/a/b/c/d/e": "/a/b/c [d e]", "/a/b/c/..": "/a [b]", "/../a": "/a []",
		"/": "", "/ab": "", "/a/..": "",
	} {
		got := ""
		if e, below := table.EnterPath(p, netip.Addr{}); e != nil {
			got = fmt.Sprint(e.Path, " ", below)
			e.Leave()
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", p, got, want)
		}
	}
	if err := table.Add(&Export{ID: ID{9}, Path: "/a"}); err == nil || table.Find(ID{9}) != nil {
		t.Errorf("a second export at one path: %v", err)
	}
}

func TestRemoveWaitsForCallsAndAdmitsNoMore(t *testing.T) {
	table, file := tableOf(t, "/a"), inode.Ref{Ino: 2, Gen: 3}
	handle := HandleOf(ID{}, file)
	e, ref, err := table.Enter(handle[:], netip.Addr{})
	if ref != file || err != nil {
		t.Fatalf("got %v, %v", ref, err)
	}
	removed := make(chan struct{})
	go func() {
		table.Remove(e)
		close(removed)
	}()
	select {
	case <-removed:
		t.Error("it was removed under a call")
	case <-time.After(50 * time.Millisecond):
	}
	e.Leave()
	<-removed
	if _, _, err := table.Enter(handle[:], netip.Addr{}); err != unix.ESTALE {
		t.Errorf("its handle: %v", err)
	}
	if enter(e, netip.Addr{}) != nil {
		t.Error("a caller that had just found it got in")
	}
}

func TestAnAncestorLastsAsLongAsAnExportBelowIt(t *testing.T) {
	table := tableOf(t, "/x/y/a", "/x/b")
	check := func(want ...Ancestor) {
		t.Helper()
		for _, a := range []Ancestor{"/", "/x", "/x/y", "/z"} {
			handle := a.Handle()
			_, byPath := table.EnterExactly(string(a), netip.Addr{})
			byHandle := table.FindAncestor(handle[:])
			if byPath != byHandle || (byPath == a) != slices.Contains(want, a) {
				t.Errorf("%s is %q by its path and %q by its handle; want only %v", a, byPath, byHandle, want)
			}
		}
	}
	check("/", "/x", "/x/y")
	table.Remove(table.Find(ID{0}))
	check("/", "/x")
	table.Remove(table.Find(ID{1}))
	check("/")
}
