//go:build linux

package nfsserver

import (
	"fmt"
	"path"
	"slices"

	"github.com/nestfs/nestfs/nfsserver/internal/export"
)

// ExportOptions are the terms of one export.
type ExportOptions struct {
	ReadOnly bool
	// NoRootSquash leaves root as root here, even in a volume that squashes it.
	NoRootSquash bool
	// Listed shows the path to anyone who asks. NFSv3 believes a client's uid,
	// so a path that is neither listed nor guessable is a volume's protection.
	Listed bool
	// Local keeps the path and its handles from all but the callers of [Server.ServeLocal].
	// They can take only version 4's locks.
	Local bool
}

// Export lets clients mount the volume at an absolute path, or any directory
// below it. Each path has its own handles, and all share the volume's locks.
// NFSv4 cannot reach an export whose path lies inside another's.
func (v *Volume) Export(at string, o ExportOptions) error {
	if !path.IsAbs(at) || path.Clean(at) != at {
		return fmt.Errorf("cannot export at %q; use a clean absolute path", at)
	}
	s := v.server
	e := &export.Export{
		ID: s.state.exportID(at), Path: at, Name: v.Name, Volume: v.store, Files: v.files,
		ReadOnly: o.ReadOnly || s.readOnly, Listed: o.Listed, NoSquash: o.NoRootSquash, Local: o.Local,
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if !s.locks.Attach(e.ID, v.id) {
		return fmt.Errorf("%s is exported already", at)
	}
	if err := s.exports.Add(e); err != nil {
		s.locks.Detach(e.ID)
		return err
	}
	v.exportsByPath[at] = e
	return nil
}

// Unexport makes a path's handles stale and frees the locks that came through it.
// Once it returns, nothing that came through that path can change the volume.
// The path may be one that is suspended, or that an earlier process exported.
func (v *Volume) Unexport(at string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	id := v.server.state.exportID(at)
	if v.withdraw(at) != nil || slices.Contains(v.server.locks.AbsentExports(v.id), id) {
		v.server.freeLocksOf(id)
		v.server.locks.Detach(id)
	}
}

// Suspend is Unexport for a path whose clients may come back, and keeps their opens
// and locks as a restart does. A version 4 client's locks last for its lease, and
// after that until they are wanted, or until the path has been away for a day.
func (v *Volume) Suspend(at string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if e := v.withdraw(at); e != nil {
		v.server.locks.Detach(e.ID)
	}
}

// withdraw stops serving a path, and returns its export if it had one. The caller holds mu.
func (v *Volume) withdraw(at string) *export.Export {
	e := v.exportsByPath[at]
	if e != nil {
		delete(v.exportsByPath, at)
		v.server.exports.Remove(e)
	}
	return e
}
