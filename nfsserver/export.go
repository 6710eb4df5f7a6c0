//go:build linux

package nfsserver

import (
	"fmt"
	"path"

	"github.com/nestfs/nestfs/nfsserver/internal/export"
	"github.com/nestfs/nestfs/nfsserver/internal/locks"
)

// ExportOptions are the terms of one export.
type ExportOptions struct {
	ReadOnly bool
	// NoRootSquash leaves root as root here, even in a volume that squashes it.
	NoRootSquash bool
	// Listed shows the path to anyone who asks. NFSv3 believes a client's uid,
	// so a path that is neither listed nor guessable is a volume's protection.
	Listed bool
}

// Export lets clients mount the volume at an absolute path, or any directory
// below it. Each path has its own handles and locks.
// NFSv4 cannot reach an export whose path lies inside another's.
func (v *Volume) Export(at string, o ExportOptions) error {
	if !path.IsAbs(at) || path.Clean(at) != at {
		return fmt.Errorf("cannot export at %q; use a clean absolute path", at)
	}
	s := v.server
	e := &export.Export{
		ID: s.state.exportID(at), Path: at, Name: v.Name, Volume: v.store, Files: v.files,
		ReadOnly: o.ReadOnly || s.readOnly, Listed: o.Listed, NoSquash: o.NoRootSquash,
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if err := s.exports.Add(e); err != nil {
		return err
	}
	v.exportsByPath[at] = e
	return nil
}

// Unexport makes a path's handles stale and frees its locks. Once it returns,
// nothing that came through that path can change the volume.
func (v *Volume) Unexport(at string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if e := v.exportsByPath[at]; e != nil {
		delete(v.exportsByPath, at)
		v.server.exports.Remove(e)
		if v.server.ServesNFS4() {
			v.server.clients.ForgetExport(e.ID)
		}
		v.server.locks.Release(func(f locks.File, _ locks.Lock) bool { return f.Export == e.ID })
	}
}
