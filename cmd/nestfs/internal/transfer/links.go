package transfer

import "github.com/nestfs/nestfs/cmd/nestfs/internal/session"

// maxLinked files can be waiting for their further names at once.
const maxLinked = 1 << 17

// A fileID tells a file from all others that a job can reach.
type fileID struct {
	server        *session.Session // nil on this machine
	device, inode uint64
}

// hardLinks has the files of a copy that have names yet to come, in any of its sources.
type hardLinks struct {
	job         *Job
	byID        map[fileID]*linked
	byFirstPath map[string]*linked
}

type linked struct {
	id        fileID
	firstPath string
	namesLeft uint64
}

func newHardLinks(j *Job) hardLinks { return hardLinks{j, map[fileID]*linked{}, map[string]*linked{}} }

// mark makes an entry a link, if an earlier one was of the same file.
func (h hardLinks) mark(e *Entry) {
	// Where directories are merged, a later source may replace the file that was to be linked to.
	if replaced := h.byFirstPath[e.Path]; replaced != nil {
		h.forget(replaced)
	}
	switch first := h.byID[e.id]; {
	case e.names < 2 || e.Mode.IsDir():
	case first != nil:
		e.linkTo(first.firstPath)
		first.namesLeft--
		if first.namesLeft == 0 {
			h.forget(first)
		}
	case len(h.byID) == maxLinked:
		h.job.warn(e.Path, "there are too many hard links to track, so some become separate files")
	default:
		first = &linked{e.id, e.Path, e.names - 1}
		h.byID[e.id], h.byFirstPath[e.Path] = first, first
	}
}

func (h hardLinks) forget(l *linked) {
	delete(h.byID, l.id)
	delete(h.byFirstPath, l.firstPath)
}

// linkTo makes the entry a further name of the file at a path, which leaves nothing to read.
func (e *Entry) linkTo(path string) { e.sameAs, e.load, e.live = path, nil, nil }
