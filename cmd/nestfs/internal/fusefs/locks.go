//go:build linux

package fusefs

import (
	"context"
	"maps"
	"math"
	"slices"
	"strconv"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/hardclient"
	"github.com/nestfs/nestfs/nfsserver/nfsclient"
)

// A locker is an owner that has asked for a lock on a file, and has not closed it since.
type locker struct {
	through *handle // most recently
	pid     uint32
}

// posixOwner names a process, or for F_OFD_SETLK an open file description. The kernel does not say which.
// Linux's client cannot read a denial that names an owner of over 20 bytes.
func posixOwner(id uint64) string { return "p" + strconv.FormatUint(id, 16) }

var wholeFile = hardclient.Range{Last: math.MaxUint64}

// lockOf makes flock's lock one on all bytes, as the kernel's client does, so that the two kinds exclude each other.
func lockOf(in *fuse.LkIn) hardclient.Lock {
	l := hardclient.Lock{Owner: posixOwner(in.Owner), Range: hardclient.Range{First: in.Lk.Start, Last: in.Lk.End}}
	if in.LkFlags&fuse.LK_FLOCK != 0 {
		l = hardclient.Lock{Owner: "f" + strconv.FormatUint(in.Fh, 16), Range: wholeFile}
	}
	if l.Last == math.MaxInt64 {
		l.Last = math.MaxUint64
	}
	l.Exclusive = in.Lk.Typ == unix.F_WRLCK
	return l
}

func (fs *fileSystem) GetLk(cancel <-chan struct{}, in *fuse.LkIn, out *fuse.LkOut) fuse.Status {
	return fs.onHandle(cancel, &in.InHeader, in.Fh, func(r *request, h *handle) error {
		holder, found, err := h.file.TestLock(r.ctx, lockOf(in))
		if found && r.awaitClosedLockers(h) {
			holder, found, err = h.file.TestLock(r.ctx, lockOf(in))
		}
		out.Lk = fuse.FileLock{Start: holder.First, End: min(holder.Last, math.MaxInt64), Typ: unix.F_RDLCK}
		switch {
		case !found:
			out.Lk = fuse.FileLock{Typ: unix.F_UNLCK}
		case holder.Exclusive:
			out.Lk.Typ = unix.F_WRLCK
		}
		fs.locked(func() { out.Lk.Pid = h.node.lockers[holder.Owner].pid })
		return err
	})
}

func (fs *fileSystem) SetLk(cancel <-chan struct{}, in *fuse.LkIn) fuse.Status {
	return fs.onHandle(cancel, &in.InHeader, in.Fh, func(r *request, h *handle) error {
		return r.setLock(h, in, false)
	})
}

func (fs *fileSystem) SetLkw(cancel <-chan struct{}, in *fuse.LkIn) fuse.Status {
	return fs.onHandle(cancel, &in.InHeader, in.Fh, func(r *request, h *handle) error {
		return r.setLock(h, in, true)
	})
}

func (r *request) setLock(h *handle, in *fuse.LkIn, waits bool) error {
	l := lockOf(in)
	if !l.Exclusive {
		if err := r.writeMappings(h, l); err != nil {
			return err
		}
	}
	if in.Lk.Typ == unix.F_UNLCK {
		return h.file.Unlock(r.ctx, l)
	}
	if err := context.Cause(r.fs.running); err != nil {
		return err
	}
	defer context.AfterFunc(r.fs.running, func() { r.giveUp(syscall.ENOTCONN) })()
	// The kernel may give a new open file description the id of one that we have yet to release.
	_, err := r.awaitReleases(h.node, func(old *handle) bool {
		return old != h && h.node.lockers[l.Owner].through == old
	})
	if err != nil {
		return err
	}
	noteLocker := func() {
		if h.node.lockers == nil {
			h.node.lockers = map[string]locker{}
		}
		h.node.lockers[l.Owner] = locker{h, in.Lk.Pid}
	}
	r.fs.locked(noteLocker)
	askedAt := now()
	attr, err := r.lock(h, l, waits)
	// Another thread may have closed the file meanwhile, and a caller that dies in the call may still get the lock.
	r.fs.locked(noteLocker)
	if err != nil {
		return err
	}
	return r.checkUnderLock(h, attr, askedAt)
}

func (r *request) lock(h *handle, l hardclient.Lock, waits bool) (nfsclient.Attr, error) {
	if waits {
		return h.file.WaitLock(r.ctx, l, r.interrupted)
	}
	attr, err := h.file.Lock(r.ctx, l)
	if err == syscall.EAGAIN && r.awaitClosedLockers(h) {
		return h.file.Lock(r.ctx, l)
	}
	return attr, err
}

// writeMappings comes before an owner gives up an exclusive range, so that the next holder sees all that it wrote.
func (r *request) writeMappings(h *handle, l hardclient.Lock) error {
	if l.Exclusive = true; !h.file.Holds(l) {
		return nil
	}
	return r.dropPages(h.node)
}

// awaitClosedLockers reports whether locks have gone whose files were closed just before the request.
func (r *request) awaitClosedLockers(h *handle) bool {
	anyEnded, _ := r.awaitReleases(h.node, func(other *handle) bool { // a caller that is dying needs no second try
		hasLocked := func(l locker) bool { return l.through == other }
		lockers := slices.Collect(maps.Values(h.node.lockers))
		return other != h && (other.isReleasing || slices.ContainsFunc(lockers, hasLocked))
	})
	return anyEnded
}

// unlockAll frees all locks of some of a file's owners. That goes on even if ctx ends.
// The kernel has written the file's mappings before a close.
func (fs *fileSystem) unlockAll(ctx context.Context, h *handle, matches func(owner string, l locker) bool) {
	var owners []string
	fs.locked(func() {
		for owner, l := range h.node.lockers {
			if matches(owner, l) {
				owners = append(owners, owner)
				delete(h.node.lockers, owner)
			}
		}
	})
	for _, owner := range owners {
		// If this is refused, the file is gone, and its locks with it.
		_ = h.file.Unlock(ctx, hardclient.Lock{Owner: owner, Range: wholeFile})
	}
}
