//go:build linux

package fusefs

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
)

// releaseWithin is how long after a close its RELEASE may still be on its way.
// If none comes, the file is open elsewhere, or mapped.
const releaseWithin = 50 * time.Millisecond

func (fs *fileSystem) Flush(cancel <-chan struct{}, in *fuse.FlushIn) fuse.Status {
	r := fs.begin(cancel, &in.InHeader)
	defer r.end()
	h := fs.handle(in.Fh)
	if h == nil {
		return fuse.OK // the mount has flushed it, and told of any loss
	}
	err := h.file.Flush(r.ctx)
	isReported := err != nil && r.ctx.Err() == nil
	fs.unlockAll(r.ctx, h, func(owner string, _ locker) bool { return owner == posixOwner(in.LockOwner) })
	fs.locked(func() {
		h.notePagesDropped()
		h.closedAt, h.isReported = now(), isReported
	})
	return r.statusOf(err)
}

func (fs *fileSystem) Release(_ <-chan struct{}, in *fuse.ReleaseIn) {
	if h := fs.handle(in.Fh); h != nil {
		if err := fs.release(h); err != nil {
			fs.warn(fmt.Sprintf("writes are lost, and their program has died or has closed the file: %v", err))
		}
	}
}

// release ends a handle, or waits for whoever does. It fails if writes were lost of which no program has heard.
func (fs *fileSystem) release(h *handle) (err error) {
	n, ctx := h.node, context.Background()
	var isFirst, isReported bool
	fs.locked(func() { isFirst, isReported, h.isReleasing = !h.isReleasing, h.isReported, true })
	if !isFirst {
		<-h.released
		return nil
	}
	if h.file != nil {
		// RELEASE does not name the owner of an open file description's locks.
		fs.unlockAll(ctx, h, func(_ string, l locker) bool { return l.through == h })
		err = h.file.Close(ctx)
	}
	var hidden []hiddenName
	fs.locked(func() {
		if h.isClosed = true; !n.isOpen() {
			hidden = n.hidden
		}
		n.beginRemoval()
	})
	for _, name := range hidden {
		fs.removeHidden(name)
	}
	fs.locked(func() {
		n.hidden = slices.DeleteFunc(slices.Clone(n.hidden), func(name hiddenName) bool {
			return slices.ContainsFunc(hidden, func(gone hiddenName) bool { return gone.name == name.name })
		})
		n.handles = slices.DeleteFunc(n.handles, func(other *handle) bool { return other == h })
		delete(fs.handles, h.number)
		n.endRemoval()
	})
	close(h.released)
	if isReported {
		return nil
	}
	return err
}

// awaitReleases waits for those handles of a node that matter, and that are being released or may be about to.
// Matters is called with fileSystem.mu held.
func (r *request) awaitReleases(n *node, matters func(*handle) bool) (anyEnded bool, _ error) {
	var closing []*handle
	var grace time.Duration
	r.fs.locked(func() {
		for _, h := range n.handles {
			if left := releaseWithin - h.closedAt.age(); (left > 0 || h.isReleasing) && matters(h) {
				closing, grace = append(closing, h), max(grace, left)
			}
		}
	})
	if len(closing) == 0 {
		return false, nil
	}
	graceful, cancel := context.WithTimeout(r.ctx, grace)
	defer cancel()
	for _, h := range closing {
		isReleasing := true
		select {
		case <-h.released:
		case <-graceful.Done():
			r.fs.locked(func() { isReleasing = h.isReleasing })
		}
		if isReleasing {
			anyEnded = true
			if err := r.await(h.released); err != nil {
				return false, err
			}
		}
	}
	return anyEnded, nil
}
