//go:build linux

package indexfile

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/clock"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/index"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/ledger"
	"github.com/nestfs/nestfs/test/must"
)

func newSaver(t *testing.T, path string) *Saver {
	return &Saver{
		Path: path, RootSalt: func() uint32 { return 7 }, Index: index.New(true), Ledger: &ledger.Ledger{},
		Clock: &clock.Clock{Now: time.Now}, Failed: func(err error) { t.Error(err) },
	}
}

func (s *Saver) see(t *testing.T, ino uint64, name string) {
	seen := index.Sighting{Link: index.Link{Parent: s.Index.Root, Name: name}}
	seen.Ino, seen.Nlink = ino, 1
	n, _, err := s.Index.Record(&seen, 1)
	must.OK(t, err)
	s.Ledger.Correct(&n.Account, 100, nil)
}

func TestTheNextProcessFindsWhatWasSaved(t *testing.T) {
	s := newSaver(t, t.TempDir()+"/index")
	s.Ledger.SetCounted()
	s.see(t, 1, "a")
	s.see(t, 2, "b")
	s.Save()
	s.see(t, 2, "renamed")
	s.Close()
	s.see(t, 1, "too late")
	s.Save()
	next := newSaver(t, s.Path)
	must.Equal(t, "the use", next.Load(), inode.Some(ledger.Totals{Bytes: 200, Files: 2}))
	must.Equal(t, "names", next.file().nameOf(t, 1)+" "+next.file().nameOf(t, 2), "a renamed")
}

func TestAFailedSaveIsMadeUpForAfterAPause(t *testing.T) {
	dir, now, failures := t.TempDir()+"/data", time.Now(), 0
	s := newSaver(t, dir+"/d/index")
	s.Clock.Now, s.Failed = func() time.Time { return now }, func(error) { failures++ }
	s.Ledger.SetCounted()
	s.see(t, 1, "a")
	s.Save()
	must.OK(t, os.Mkdir(dir, 0o700))
	s.Save()
	must.Is(t, "the file, during the pause", must.ErrOf(os.Stat(s.Path)), os.ErrNotExist)
	now = now.Add(saveRetry)
	s.Save()
	must.Equal(t, "the name", s.file().nameOf(t, 1), "a")
	must.Equal(t, "failures", failures, 1)
}

func TestTheStoredIndexStaysSmall(t *testing.T) {
	s := newSaver(t, t.TempDir()+"/index")
	size := func() int64 { return must.Get(os.Stat(s.Path))(t).Size() }
	s.Ledger.SetCounted()
	s.see(t, 1, "first")
	s.Save()
	s.Save()
	must.Equal(t, "its size, when nothing has changed", size(), pageSize)
	for i := range 2 * maxRuns {
		s.see(t, 1, fmt.Sprint(i))
		s.Save()
		must.Equal(t, "it is under 300 KiB", size() < 300<<10, true)
	}
}
