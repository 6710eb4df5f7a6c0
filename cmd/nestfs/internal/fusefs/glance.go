//go:build linux

package fusefs

import (
	"github.com/nestfs/nestfs/nfsserver/nfsclient"
)

// Programs such as git and make look up most files of a directory without listing it. So once a directory has had
// about as many lookups within a second as its listing would cost, it is listed, and the next ones need no call.
const (
	// A listing takes about one call's time, and another for each sizePerCall of the directory's size.
	sizePerCall = 4 << 10
	// A directory that is larger than this is not glanced at.
	maxGlancedSize = 64 << 10
	glanceReply    = 256 << 10
	// maxGlanced bounds the entries of all glances.
	maxGlanced = 16 << 10
)

// A glance is the start of a directory's listing. It does not change.
type glance struct {
	dir         *node
	askedAt     instant
	version     version // that the directory had before
	entries     []nfsclient.Entry
	indexByName map[string]int
	isWhole     bool
}

// glances are guarded by fileSystem.mu.
type glances struct {
	byAge   []*glance
	entries int
	// staleAt is when a handle was last stale. The kernel then looks a whole path up again, and must get the truth.
	staleAt instant
}

// A glancing is a directory's part in that.
type glancing struct {
	glance         *glance
	lookupsCounted uint64
	countedFrom    instant
}

// currentGlance returns nil unless a directory was listed just now. The caller holds mu.
func (fs *fileSystem) currentGlance(dir *node) *glance {
	g := dir.glance
	if g == nil || g.askedAt.age() >= believeFor || g.askedAt <= max(dir.namesChangedAt, fs.glances.staleAt) {
		return nil
	}
	return g
}

// glanced returns a name's entry from a glance, which it takes if that pays. The handle is "" if there is none.
func (r *request) glanced(dir *node, text string) (_ nfsclient.Entry, askedAt instant) {
	var g *glance
	var pays bool
	r.fs.locked(func() {
		g = r.fs.currentGlance(dir)
		pays = g == nil && dir.countLookup(text)
	})
	if pays {
		g = r.glanceAt(dir)
	}
	if g == nil {
		return nfsclient.Entry{}, 0
	}
	i, found := g.indexByName[text]
	if !found {
		return nfsclient.Entry{}, 0
	}
	return g.entries[i], g.askedAt
}

// countLookup reports whether a lookup in the directory is the one at which to list it.
func (n *node) countLookup(text string) bool {
	if n.namesChangedAt.age() < believeFor || n.attr.Filesize > maxGlancedSize {
		return false
	}
	if n.countedFrom.age() > believeFor {
		n.lookupsCounted, n.countedFrom = 0, now()
		if n.children[text] != nil && len(n.children) > 1 {
			n.lookupsCounted++ // the others will be checked again too
		}
	}
	n.lookupsCounted++
	return n.lookupsCounted == 1+max(1, n.attr.Filesize/sizePerCall)
}

// glanceAt returns nil if the directory cannot be listed.
func (r *request) glanceAt(dir *node) *glance {
	g := &glance{dir: dir, askedAt: now()}
	r.fs.locked(func() { g.version = r.fs.versionOf(dir.attr) })
	var err error
	if g.entries, g.isWhole, err = r.as(dir).ReadDir(dir.handle, 0, glanceReply, nil); err != nil {
		return nil
	}
	g.indexByName = make(map[string]int, len(g.entries))
	for i, e := range g.entries {
		g.indexByName[e.Name] = i
	}
	r.fs.mu.Lock()
	defer r.fs.mu.Unlock()
	r.fs.glances.add(g)
	return r.fs.currentGlance(dir)
}

func (gs *glances) add(g *glance) {
	g.dir.glance = g
	gs.byAge, gs.entries = append(gs.byAge, g), gs.entries+len(g.entries)
	gs.trim()
}

func (gs *glances) trim() {
	for len(gs.byAge) > 0 && (gs.entries > maxGlanced || gs.byAge[0].askedAt.age() > believeFor) {
		oldest := gs.byAge[0]
		if oldest.dir.glance == oldest {
			oldest.dir.glance = nil
		}
		gs.byAge[0] = nil
		gs.byAge, gs.entries = gs.byAge[1:], gs.entries-len(oldest.entries)
	}
}
