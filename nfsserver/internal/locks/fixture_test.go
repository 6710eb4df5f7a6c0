//go:build linux

package locks

import (
	"bytes"
	"cmp"
	"log/slog"
	"os"
	"slices"
	"testing"

	"github.com/nestfs/nestfs/test/must"
)

// open returns a manager that the test may abandon, as kill -9 would.
func open(t testing.TB, path string) *Manager {
	m, _ := openLogged(t, path)
	return m
}

func openLogged(t testing.TB, path string) (*Manager, *bytes.Buffer) {
	t.Helper()
	var log bytes.Buffer
	m, err := Open(path, slog.New(slog.NewTextHandler(&log, nil)))
	must.OK(t, err)
	t.Cleanup(func() { _ = m.Close() }) // some tests leave the disk broken
	return m, &log
}

func (m *Manager) take(f File, l Lock, durable bool) error {
	r := m.Begin(f, l, durable)
	defer r.End()
	return r.Try()
}

func (m *Manager) try(f File, l Lock) error { return m.take(f, l, false) }

// exclusive returns a client's lock on one byte.
func exclusive(client string, offset uint64) Lock {
	return Lock{Owner: Owner{Client: client}, First: offset, Last: offset, Exclusive: true}
}

// wantLocks compares all of a manager's locks, but for their times, in order of offset.
func wantLocks(t testing.TB, m *Manager, want ...Lock) {
	t.Helper()
	var got []Lock
	for _, held := range m.List() {
		held.Asked = 0
		got = append(got, held.Lock)
	}
	slices.SortFunc(got, func(a, b Lock) int { return cmp.Compare(a.First, b.First) })
	if !slices.Equal(got, want) {
		t.Fatalf("the locks are %+v, want %+v", got, want)
	}
}

// blockRewrites leaves no room for a new journal, until the result is called.
func blockRewrites(t testing.TB, path string) (unblock func()) {
	must.OK(t, os.Mkdir(path+".new", 0o700))
	return func() { must.OK(t, os.Remove(path+".new")) }
}

// failAppends makes the next write to the journal fail.
func failAppends(t testing.TB, m *Manager) { must.OK(t, m.journal.file.Close()) }
