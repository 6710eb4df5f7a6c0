//go:build linux

package fusefs

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"github.com/nestfs/nestfs/nfsserver/hardclient"
)

// A server frees a file with its last name.
// So an open file that loses a name is given a hidden one, until it is closed.

// A hiddenName is such a name, with a user who may remove it.
type hiddenName struct {
	name
	user hardclient.User
}

func (fs *fileSystem) isHidden(text string) bool { return strings.HasPrefix(text, fs.hiddenPrefix) }

func (n *node) isOpen() bool {
	return slices.ContainsFunc(n.handles, func(h *handle) bool { return !h.isClosed })
}

// takeName runs take, which takes a name from a file. If that is open, take must give it the hidden name
// that it is passed, in the same directory. The kernel lets only one request do so to a file. N may be nil.
func (r *request) takeName(from name, n *node, take func(hidden string) error) error {
	if n == nil {
		return take("")
	}
	if _, err := r.awaitReleases(n, func(*handle) bool { return true }); err != nil {
		return err
	}
	fs, hidden := r.fs, hiddenName{name: name{dir: from.dir}}
	fs.locked(func() {
		n.beginRemoval()
		if n.isOpen() {
			hidden.text = fmt.Sprintf("%s%08x", fs.hiddenPrefix, fs.nextNumber())
		}
	})
	defer fs.locked(n.endRemoval)
	err := take(hidden.text)
	if hidden.text == "" {
		return err
	}
	hidden.user = r.maker(from.dir)
	mayBeTaken, isNeeded := err == nil || r.ctx.Err() != nil, false // a dying caller's call may yet run
	fs.locked(func() {
		if isNeeded = mayBeTaken && n.isOpen(); isNeeded {
			n.hidden = append(n.hidden, hidden)
		}
	})
	if !isNeeded {
		_ = r.finishAnyway(func() { fs.removeHidden(hidden) }) // a caller that is dying needs no answer
	}
	return err
}

// beginRemoval holds new opens back, or one could succeed just before its file is freed.
func (n *node) beginRemoval() {
	if n.removals++; n.removals == 1 {
		n.removed = make(chan struct{})
	}
}

func (n *node) endRemoval() {
	if n.removals--; n.removals == 0 {
		close(n.removed)
		n.removed = nil
	}
}

func (fs *fileSystem) removeHidden(h hiddenName) {
	_, err := fs.client.As(context.Background(), h.user).Remove(h.dir.handle, h.text)
	fs.locked(h.dir.expire)
	if err != nil && err != syscall.ENOENT && err != syscall.ESTALE {
		fs.warn(fmt.Sprintf("a file that was deleted while it was open stays as %s, and is yours to remove: %v",
			h.text, err))
	}
}

// awaitHiddenIn lets a directory lose the hidden names of files that have just been closed. Dir may be nil.
func (r *request) awaitHiddenIn(dir *node) error {
	var keeping []*node
	var keepers []*handle
	r.fs.locked(func() {
		if dir == nil || !dir.isDir() {
			return
		}
		for _, h := range r.fs.handles {
			if slices.ContainsFunc(h.node.hidden, func(hidden hiddenName) bool { return hidden.dir == dir }) {
				keeping = append(keeping, h.node)
				if h.file == nil {
					keepers = append(keepers, h)
				}
			}
		}
	})
	for _, keeper := range keepers {
		if err := r.finishAnyway(func() { _ = r.fs.release(keeper) }); err != nil { // it has no file to fail
			return err
		}
	}
	for _, n := range keeping {
		if _, err := r.awaitReleases(n, func(*handle) bool { return true }); err != nil {
			return err
		}
	}
	return nil
}
