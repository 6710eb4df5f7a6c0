//go:build linux

package locks

import (
	"encoding/hex"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nestfs/nestfs/nfsserver/internal/export"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/test/must"
)

// through returns one file, as an export names it.
func through(id byte) File { return File{export.ID{id}, inode.Ref{Ino: 7}} }

func (m *Manager) attach(t *testing.T, volume VolumeID, exports ...byte) *Manager {
	t.Helper()
	for _, id := range exports {
		must.Equal(t, "the export is attached", m.Attach(export.ID{id}, volume), true)
	}
	return m
}

func TestALockKeepsOthersOutOfItsOwnVolumeAlone(t *testing.T) {
	m := open(t, filepath.Join(t.TempDir(), "journal")).attach(t, 1, 1, 2).attach(t, 2, 3)
	must.Equal(t, "a served export joins another volume", m.Attach(export.ID{1}, 2), false)
	must.OK(t, m.try(through(1), exclusive("a", 0)))
	must.Is(t, "through another export", m.try(through(2), exclusive("b", 0)), ErrConflict)
	must.OK(t, m.try(through(3), exclusive("b", 0)))

	// A process is not in its own way, and unlocks through each export apart.
	must.OK(t, m.try(through(2), exclusive("a", 0)), m.Unlock(through(1), exclusive("a", 0), false))
	must.Is(t, "after one unlock", m.try(through(1), exclusive("b", 0)), ErrConflict)
}

func TestALockThatIsBeingSyncedKeepsOtherExportsOut(t *testing.T) {
	m := open(t, filepath.Join(t.TempDir(), "journal")).attach(t, 1, 1, 2)
	m.journal.prepare()
	var meanwhile error
	m.journal.syncFile = func(*os.File) error {
		meanwhile = m.try(through(2), exclusive("b", 0))
		return nil
	}
	must.OK(t, m.take(through(1), exclusive("a", 0), true))
	must.Is(t, "during the sync", meanwhile, ErrConflict)
}

func TestALockOutlastsAKillThoughItsExportIsAway(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	must.OK(t, open(t, path).attach(t, 1, 1).try(through(1), exclusive("a", 0)))
	m := open(t, path).attach(t, 1, 2)
	must.Is(t, "as it was added", m.try(through(2), exclusive("b", 0)), ErrConflict)
	m.journal.dropFile(nil)
	m.journal.prepare()
	must.Is(t, "after a rewrite", open(t, path).attach(t, 1, 2).try(through(2), exclusive("b", 0)), ErrConflict)
}

func TestLocksFollowTheirExportToARenamedVolume(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	must.OK(t, open(t, path).attach(t, 1, 1).try(through(1), exclusive("a", 0)))
	m := open(t, path).attach(t, 2, 1, 2).attach(t, 1, 3)
	must.Is(t, "under the new name", m.try(through(2), exclusive("b", 0)), ErrConflict)
	must.OK(t, m.try(through(3), exclusive("b", 0)))
}

// In each of these, a holds bytes 0 to 9 through export 1, and b bytes 1 to 9 through export 2.
// They are as the programs of their time wrote them.
var conflictingJournals = map[string]string{
	"format 1": "6e6573746c6f636b0000000100000048010000000000000000000000000000000000000000000007" +
		"000000000000000161000000000000000000000000000000000000000000000900000001000001a2" +
		"cc3d66bb000000011881c62e00000048020000000000000000000000000000000000000000000007" +
		"000000000000000162000000000000000000000000000001000000000000000900000001000001a2" +
		"cc3d66bc000000010cfac845",
	"format 3": "6e6573746c6f636b0000000300000054000000010100000000000000000000000000000000000000" +
		"00000007000000000000000161000000000000000000000000000000000000000000000000000000" +
		"000000000000000900000001000001a2cc3d6a48ed84a02400000054000000010200000000000000" +
		"00000000000000000000000000000007000000000000000162000000000000000000000000000000" +
		"000000000000000000000001000000000000000900000001000001a2cc3d6a4c17897af8",
}

func TestOldLocksThatExcludeEachOtherBothStay(t *testing.T) {
	a, b := Lock{Owner{Client: "a"}, 0, 9, true, 0}, Lock{Owner{Client: "b"}, 1, 9, true, 0}
	for name, journal := range conflictingJournals {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "journal")
			must.OK(t, os.WriteFile(path, must.Get(hex.DecodeString(journal))(t), 0o600))
			m := open(t, path).attach(t, 1, 1, 2, 3)
			wantLocks(t, m, a, b)
			must.Is(t, "a newcomer", m.try(through(3), exclusive("c", 5)), ErrConflict)
			must.OK(t, m.try(through(1), a), m.try(through(2), b)) // as each reclaims

			m = open(t, path).attach(t, 1, 3)
			wantLocks(t, m, a, b)
			must.OK(t, m.Unlock(through(1), a, false))
			must.Is(t, "while one is left", m.try(through(3), exclusive("c", 5)), ErrConflict)
			must.OK(t, m.Unlock(through(2), b, false), m.try(through(3), exclusive("c", 5)))
		})
	}
}

func TestMoreExportsGiveAVolumeNoMoreRoom(t *testing.T) {
	for limit, inodeOf := range map[int]func(uint64) uint64{
		maxLocksPerFile:   func(uint64) uint64 { return 0 },
		maxLocksPerVolume: func(i uint64) uint64 { return i },
	} {
		m := open(t, filepath.Join(t.TempDir(), "journal")).attach(t, 1, 0, 1)
		var err error
		for i := uint64(0); err == nil; i++ {
			err = m.try(File{export.ID{byte(i % 2)}, inode.Ref{Ino: inodeOf(i)}}, Lock{First: 2 * i, Last: 2 * i})
		}
		if held, _ := m.Counts(); err != errFull || held > limit || held < limit-2 {
			t.Errorf("with %d locks of %d: %v", held, limit, err)
		}
	}
}

func TestLocksWhoseLeaseHasEndedMakeRoomForAnotherExport(t *testing.T) {
	m := open(t, filepath.Join(t.TempDir(), "journal")).attach(t, 1, 1, 2)
	for i := range uint64(maxLocksPerFile - 1) {
		l := exclusive("a", 2*i)
		l.Lease.Boot = 1
		must.OK(t, m.try(through(1), l))
	}
	must.OK(t, m.try(through(2), exclusive("b", 1)))
	wantLocks(t, m, exclusive("b", 1))
}

func TestAnExportIsRememberedOnlyForItsLocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := open(t, filepath.Join(t.TempDir(), "journal")).attach(t, 1, 1, 2)
		must.OK(t, m.try(through(1), exclusive("a", 0)))
		time.Sleep(2 * maxAbsence)
		must.Equal(t, "a served export is abandoned", m.IsAbandoned(through(1)), false)
		m.Detach(export.ID{1})
		m.Detach(export.ID{2})
		must.Equal(t, "exports", len(m.volumes.byExport), 1)
		time.Sleep(maxAbsence)
		must.Equal(t, "it is abandoned at the limit", m.IsAbandoned(through(1)), false)
		time.Sleep(time.Second)
		must.Equal(t, "it is abandoned past the limit", m.IsAbandoned(through(1)), true)

		must.OK(t, m.Unlock(through(1), exclusive("a", 0), false))
		m.attach(t, 1, 2).Detach(export.ID{2})
		must.Equal(t, "what is left", len(m.volumes.byExport)+len(m.volumes.exportsByVolume), 0)
	})
}
