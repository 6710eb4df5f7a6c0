//go:build linux

package fusefs

import (
	"slices"
	"strings"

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

// A glance is the start of a directory's listing.
type glance struct {
	dir     *node
	entries []nfsclient.Entry // by name
	askedAt instant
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
	glance *glance
	// calls counts its lookups on the server since countedFrom.
	calls       uint64
	countedFrom instant
}

func byName(e nfsclient.Entry, text string) int { return strings.Compare(e.Name, text) }

// glanced returns a name's entry, if it was listed just now.
func (fs *fileSystem) glanced(dir *node, text string) (_ nfsclient.Entry, askedAt instant, found bool) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	g := dir.glance
	if g == nil || g.askedAt.age() >= believeFor || g.askedAt <= max(dir.namesChangedAt, fs.glances.staleAt) {
		return nfsclient.Entry{}, 0, false
	}
	i, found := slices.BinarySearchFunc(g.entries, text, byName)
	if !found || g.entries[i].Handle == "" {
		return nfsclient.Entry{}, 0, false
	}
	return g.entries[i], g.askedAt, true
}

// noteLookup counts a lookup that the server has answered with a file, and glances at its directory if that pays.
func (r *request) noteLookup(dir *node) {
	var pays bool
	r.fs.locked(func() {
		if dir.countedFrom.age() > believeFor || dir.countedFrom < dir.namesChangedAt {
			dir.calls, dir.countedFrom = 0, now()
		}
		dir.calls++
		pays = dir.attr.Filesize <= maxGlancedSize && dir.calls == 1+max(1, dir.attr.Filesize/sizePerCall)
	})
	if !pays {
		return
	}
	g := &glance{dir: dir, askedAt: now()}
	entries, _, err := r.as(dir).ReadDir(dir.handle, 0, glanceReply, nil)
	if err != nil {
		return // it may be searched but not listed
	}
	slices.SortFunc(entries, func(a, b nfsclient.Entry) int { return byName(a, b.Name) })
	g.entries = entries
	r.fs.locked(func() { r.fs.glances.add(g) })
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
