//go:build linux

package export

import (
	"crypto/sha256"
	"net/netip"
	"path"
	"time"
)

// ancestorFormat is the first byte of an Ancestor's handle.
const ancestorFormat = 0x80

// An Ancestor is a directory above some exports, in no volume. NFSv4 has no
// MOUNT, so its clients walk down through these (RFC 8881 section 7.3).
type Ancestor string

// An AncestorHandle is a format byte and a hash of the path. It holds no secret.
type AncestorHandle [17]byte

// Handle returns the same handle in every process.
func (a Ancestor) Handle() (h AncestorHandle) {
	sum := sha256.Sum256([]byte(a))
	h[0] = ancestorFormat
	copy(h[1:], sum[:])
	return h
}

type ancestor struct {
	path    Ancestor
	exports int // below it
}

// ancestors are the directories that have an export below them. The caller locks.
type ancestors struct {
	byHandle map[AncestorHandle]ancestor
	changed  time.Time
}

// count adds step to the exports of each directory above p.
func (as *ancestors) count(p string, step int) {
	if as.byHandle == nil {
		as.byHandle = map[AncestorHandle]ancestor{}
	}
	as.changed = time.Now()
	for p != "/" {
		p = path.Dir(p)
		h := Ancestor(p).Handle()
		if exports := as.byHandle[h].exports + step; exports > 0 {
			as.byHandle[h] = ancestor{Ancestor(p), exports}
		} else {
			delete(as.byHandle, h)
		}
	}
}

// EnterExactly begins a call on the export at a clean path. If there is none,
// it returns the ancestor there, or else "". The root always exists.
func (t *Table) EnterExactly(p string, from netip.Addr) (*Export, Ancestor) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if e := enter(t.byPath[p], from); e != nil {
		return e, ""
	}
	if p == "/" {
		return nil, "/"
	}
	return nil, t.above.byHandle[Ancestor(p).Handle()].path
}

// FindAncestor returns the ancestor that a handle names, or "".
func (t *Table) FindAncestor(handle []byte) Ancestor {
	if len(handle) != len(AncestorHandle{}) {
		return ""
	}
	h := AncestorHandle(handle)
	if h == Ancestor("/").Handle() {
		return "/"
	}
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.above.byHandle[h].path
}

// Changed returns when an export was last added or removed.
func (t *Table) Changed() time.Time {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.above.changed
}
