//go:build linux

package locks

import (
	"slices"
	"time"

	"github.com/nestfs/nestfs/nfsserver/internal/export"
)

// maxAbsence is how long an export may be away before its locks count as abandoned.
// A restart begins it anew.
const maxAbsence = 24 * time.Hour

// A VolumeID stands for a volume, and is the same in every process. It is 0 if the volume is not known.
type VolumeID uint64

// A membership says which volume an export leads to.
type membership struct {
	volume VolumeID
	// absentSince is zero while the export is served.
	absentSince time.Time
}

func (ms membership) isServed() bool { return ms.absentSince.IsZero() }

// volumes has the exports that are served, and those that are away and may have locks.
// The zero value is empty. The caller locks.
type volumes struct {
	byExport map[export.ID]membership
	// exportsByVolume leaves out those whose volume is not known.
	exportsByVolume map[VolumeID][]export.ID
}

func (vs *volumes) set(id export.ID, ms membership) {
	if vs.byExport == nil {
		vs.byExport, vs.exportsByVolume = map[export.ID]membership{}, map[VolumeID][]export.ID{}
	}
	vs.remove(id)
	vs.byExport[id] = ms
	if ms.volume != 0 {
		vs.exportsByVolume[ms.volume] = append(vs.exportsByVolume[ms.volume], id)
	}
}

func (vs *volumes) remove(id export.ID) {
	volume := vs.byExport[id].volume
	delete(vs.byExport, id)
	rest := slices.DeleteFunc(vs.exportsByVolume[volume], func(other export.ID) bool { return other == id })
	if len(rest) == 0 {
		delete(vs.exportsByVolume, volume)
	} else {
		vs.exportsByVolume[volume] = rest
	}
}

// siblings returns the exports that share their locks with one, which is among them.
func (vs *volumes) siblings(id export.ID) []export.ID {
	if ids := vs.exportsByVolume[vs.byExport[id].volume]; ids != nil {
		return ids
	}
	return []export.ID{id}
}

// isSameFile reports whether two Files are one, which may be reached through two exports.
func (vs *volumes) isSameFile(a, b File) bool {
	return a.Ref == b.Ref && slices.Contains(vs.siblings(a.Export), b.Export)
}

// Attach says that an export is about to be served, and of which volume. The locks
// that it has from before become that volume's. If the export is served already,
// Attach does nothing and reports false.
func (m *Manager) Attach(id export.ID, volume VolumeID) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if ms, found := m.volumes.byExport[id]; found && ms.isServed() {
		return false
	}
	m.volumes.set(id, membership{volume: volume})
	return true
}

// Detach says that an export is served no more, and that its last call has ended.
// The locks that it still has go on keeping the volume's other callers out.
func (m *Manager) Detach(id export.ID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.volumes.set(id, membership{m.volumes.byExport[id].volume, time.Now()})
	for _, sibling := range slices.Clone(m.volumes.siblings(id)) {
		if !m.volumes.byExport[sibling].isServed() && m.table.countByExport[sibling] == 0 {
			m.volumes.remove(sibling)
		}
	}
}

// AbsentExports returns those of a volume that are not served, and may have locks.
func (m *Manager) AbsentExports(volume VolumeID) []export.ID {
	m.mu.Lock()
	defer m.mu.Unlock()
	isServed := func(id export.ID) bool { return m.volumes.byExport[id].isServed() }
	return slices.DeleteFunc(slices.Clone(m.volumes.exportsByVolume[volume]), isServed)
}

// VolumeOf returns the volume of a locked file.
func (m *Manager) VolumeOf(f File) VolumeID {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.volumes.byExport[f.Export].volume
}

// IsAbandoned reports whether a locked file's export has been away for too long to be expected back.
func (m *Manager) IsAbandoned(f File) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	ms := m.volumes.byExport[f.Export]
	return !ms.isServed() && time.Since(ms.absentSince) > maxAbsence
}
