//go:build linux

package export

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

// A Table is the set of exports. Its zero value is empty.
type Table struct {
	mu     sync.RWMutex
	byID   map[ID]*Export
	byPath map[string]*Export
	above  ancestors
}

// Add makes e reachable, and sets its FSID.
func (t *Table) Add(e *Export) error {
	sum := sha256.Sum256(e.ID[:])
	e.FSID = binary.BigEndian.Uint64(sum[:])
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byPath[e.Path] != nil {
		return fmt.Errorf("%s is exported already", e.Path)
	}
	if t.byID == nil {
		t.byID, t.byPath = map[ID]*Export{}, map[string]*Export{}
	}
	t.byID[e.ID], t.byPath[e.Path] = e, e
	t.above.count(e.Path, 1)
	return nil
}

// Remove makes e's handles stale. When it returns, no call on e is running.
func (t *Table) Remove(e *Export) {
	t.mu.Lock()
	delete(t.byID, e.ID)
	delete(t.byPath, e.Path)
	t.above.count(e.Path, -1)
	t.mu.Unlock()
	e.calls.Lock()
	e.removed = true
	e.calls.Unlock()
}

// Find returns the export with an ID, or nil.
func (t *Table) Find(id ID) *Export {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.byID[id]
}

// Enter begins a call on the file that a handle names.
func (t *Table) Enter(handle []byte, from netip.Addr) (*Export, inode.Ref, error) {
	id, ref, err := Parse(handle)
	if err != nil {
		return nil, ref, err
	}
	if e := enter(t.Find(id), from); e != nil {
		return e, ref, nil
	}
	return nil, ref, unix.ESTALE
}

// EnterPath begins a call on the export that holds a path, and returns the
// names that lead on from its root. It returns nil if there is no such export.
func (t *Table) EnterPath(p string, from netip.Addr) (*Export, []string) {
	p = path.Clean("/" + p)
	t.mu.RLock()
	defer t.mu.RUnlock()
	for prefix := p; ; prefix = path.Dir(prefix) {
		if e := enter(t.byPath[prefix], from); e != nil {
			return e, strings.FieldsFunc(p[len(prefix):], func(r rune) bool { return r == '/' })
		}
		if prefix == "/" {
			return nil, nil
		}
	}
}

// Listed returns the paths that anyone may know, in order.
func (t *Table) Listed() []string {
	t.mu.RLock()
	defer t.mu.RUnlock()
	var paths []string
	for p, e := range t.byPath {
		if e.Listed {
			paths = append(paths, p)
		}
	}
	slices.Sort(paths)
	return paths
}
