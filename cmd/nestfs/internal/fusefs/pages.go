//go:build linux

package fusefs

import (
	"github.com/nestfs/nestfs/nfsserver/hardclient"
	"github.com/nestfs/nestfs/nfsserver/nfsclient"
)

// A version is one state of a file. The zero version is no file's.
type version struct {
	change uint64
	// A server that has restarted may give a change attribute that it has given before.
	session uint64
}

func (fs *fileSystem) versionOf(a nfsclient.Attr) version {
	return version{a.Change, fs.client.Recoveries() + 1}
}

// checkAtOpen reports whether the kernel may keep a file's pages. If not, it is to ask for the size again too.
func (fs *fileSystem) checkAtOpen(h *handle, a nfsclient.Attr) (isUnchanged bool) {
	n, current := h.node, fs.versionOf(a)
	fs.locked(func() {
		n.learnAfterWrites(a, h.openedAt)
		if isUnchanged = n.pages == current; !isUnchanged {
			h.dropsPages = current
		}
	})
	if !isUnchanged {
		const noPages = -1
		fs.kernel.InodeNotify(n.id, noPages, 0)
	}
	return isUnchanged
}

// notePagesDropped is for a request on the handle. The kernel drops pages only after
// the reply to an open, so until such a request, another open must not count on it.
func (h *handle) notePagesDropped() {
	if h.dropsPages != (version{}) && h.node.changedAt < h.openedAt {
		h.node.pages = h.dropsPages
	}
	h.dropsPages = version{}
}

// checkUnderLock has the kernel drop what it has of a file, if another client has changed it. The attributes may be missing.
func (r *request) checkUnderLock(h *handle, a nfsclient.Attr, askedAt instant) error {
	n, current := h.node, r.fs.versionOf(a)
	var isUnchanged bool
	r.fs.locked(func() {
		h.notePagesDropped()
		n.learnChange(a, askedAt)
		isUnchanged = n.pages == current
	})
	if isUnchanged {
		return nil
	}
	if err := r.dropPages(n); err != nil {
		return err
	}
	r.fs.locked(func() {
		if n.changedAt < askedAt {
			n.pages = current
		}
	})
	return nil
}

// dropPages also has the kernel write what was changed through mappings.
// That waits for reads of those pages, and so perhaps for the server.
func (r *request) dropPages(n *node) error {
	return r.finishAnyway(func() { r.fs.kernel.InodeNotify(n.id, 0, 0) })
}

func (fs *fileSystem) writeAllMappings() {
	for _, h := range fs.openHandles() {
		if h.access == hardclient.ReadWrite {
			fs.kernel.InodeNotify(h.node.id, 0, 0)
		}
	}
}
