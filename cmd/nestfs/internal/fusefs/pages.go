//go:build linux

package fusefs

import (
	"context"

	"github.com/hanwen/go-fuse/v2/fuse"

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

// checkAtOpen lets the kernel keep a file's pages if it has not changed. Or else it is to ask for the attributes too.
func (r *request) checkAtOpen(h *handle, a nfsclient.Attr, out *fuse.OpenOut) error {
	n, current := h.node, r.fs.versionOf(a)
	var isUnchanged bool
	r.fs.locked(func() {
		n.learnAfterWrites(a, h.openedAt)
		if isUnchanged = n.pages == current; !isUnchanged {
			h.dropsPages = current
		}
	})
	if isUnchanged {
		out.OpenFlags |= fuse.FOPEN_KEEP_CACHE
	} else {
		const noPages = -1
		r.fs.kernel.InodeNotify(n.id, noPages, 0)
	}
	return r.grow(h, a.Filesize, h.openedAt)
}

// grow tells the kernel that another client has made a file longer. Mappings and sendfile
// never ask for the size, and the only notice that raises it is one that stores data.
// No reply gives the size meanwhile, so no program here has changed the byte that is stored.
func (r *request) grow(h *handle, size uint64, askedAt instant) error {
	n := h.node
	var hasGrown bool
	r.fs.locked(func() { hasGrown = size > n.size && h.access != hardclient.WriteOnly })
	if !hasGrown {
		return nil
	}
	last := make([]byte, 1)
	if got, _ := r.asOpener(h).Read(n.handle, last, size-1); got == 0 {
		return context.Cause(r.ctx) // it has shrunk again, or a read by the program will say what is wrong
	}
	grown := make(chan struct{})
	err := r.lockedAfter(&n.growing, func() {
		if hasGrown = size > n.size && n.changedAt < askedAt; hasGrown {
			n.growing = grown
		}
	})
	if err != nil || !hasGrown {
		return err
	}
	return r.finishAnyway(func() {
		r.fs.notifying.RLock()
		defer r.fs.notifying.RUnlock()
		r.fs.kernel.InodeNotifyStoreCache(n.id, int64(size-1), last)
		r.fs.kernel.InodeNotify(n.id, 0, 0)
		r.fs.locked(func() { n.size, n.growing = max(n.size, size), nil })
		close(grown)
	})
}

// notePagesDropped is for a request on the handle. The kernel drops pages only after
// the reply to an open, so until such a request, another open must not count on it.
func (h *handle) notePagesDropped() {
	if h.dropsPages != (version{}) && h.node.changedAt < h.openedAt {
		h.node.pages = h.dropsPages
	}
	h.dropsPages = version{}
}

// checkUnderLock has the kernel drop what it has of a file, if that has changed. The attributes may be missing.
func (r *request) checkUnderLock(h *handle, a nfsclient.Attr, askedAt instant) error {
	n := h.node
	var isOutdated, isUnchanged bool
	r.fs.locked(func() { isOutdated = n.changedAt >= askedAt })
	if isOutdated { // this mount wrote during the wait
		askedAt = now()
		a, _ = r.askAbout(n) // the lock is held all the same
	}
	current := r.fs.versionOf(a)
	r.fs.locked(func() {
		h.notePagesDropped()
		n.learnChange(a, askedAt)
		isUnchanged = n.pages == current
	})
	if !isUnchanged {
		if err := r.dropPages(n); err != nil {
			return err
		}
	}
	if err := r.grow(h, a.Filesize, askedAt); err != nil {
		return err
	}
	r.fs.locked(func() {
		if n.changedAt < askedAt {
			n.pages = current
		}
	})
	return nil
}

func (r *request) dropPages(n *node) error { return r.finishAnyway(func() { r.fs.dropPages(n) }) }

// dropPages also has the kernel write what was changed through mappings. The kernel would wait for the file's
// reads and writes, and so perhaps for the server, where no signal ends a thread. So those are waited for here.
func (fs *fileSystem) dropPages(n *node) {
	for _, other := range fs.requests.list() {
		if other.dataOf == n.id {
			<-other.ctx.Done()
		}
	}
	fs.notifying.RLock()
	defer fs.notifying.RUnlock()
	fs.kernel.InodeNotify(n.id, 0, 0)
}

func (fs *fileSystem) writeAllMappings() {
	for _, h := range fs.openHandles() {
		if h.access == hardclient.ReadWrite {
			fs.dropPages(h.node)
		}
	}
}
