//go:build linux

package fusefs

import (
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	gonfs "github.com/willscott/go-nfs"
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/hardclient"
	"github.com/nestfs/nestfs/nfsserver/nfsclient"
)

// maxTries bounds a request about a name that others keep making and removing.
const maxTries = 8

// A handle is one open of a regular file.
type handle struct {
	number   uint64
	node     *node
	user     hardclient.User
	access   hardclient.Access
	openedAt instant
	released chan struct{} // closed when all is done

	// Guarded by fileSystem.mu.
	file *hardclient.File // nil until the open has succeeded
	// dropsPages is the file's version at the open, if that has the kernel drop its pages.
	dropsPages version
	closedAt   instant // of its last FLUSH
	// isReported says that its last FLUSH told a program of lost writes.
	isReported            bool
	isReleasing, isClosed bool
}

// handle returns nil once the mount has stopped.
func (fs *fileSystem) handle(number uint64) *handle {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	return fs.handles[number]
}

func accessOf(flags uint32) hardclient.Access {
	switch flags & unix.O_ACCMODE {
	case unix.O_RDONLY:
		return hardclient.ReadOnly
	case unix.O_WRONLY:
		return hardclient.WriteOnly
	}
	return hardclient.ReadWrite
}

// addHandle counts a file as open. It first lets any removal of its name end.
func (r *request) addHandle(n *node, user hardclient.User, flags uint32) (*handle, error) {
	h := &handle{node: n, user: user, access: accessOf(flags), openedAt: r.began, released: make(chan struct{})}
	return h, r.lockedAfter(&n.removed, func() { n.handles = append(n.handles, h) })
}

// number is called with mu held.
func (fs *fileSystem) number(h *handle) uint64 {
	h.number = fs.nextNumber()
	fs.handles[h.number] = h
	return h.number
}

// opened gives the kernel a handle.
func (fs *fileSystem) opened(h *handle, file *hardclient.File, flags uint32, out *fuse.OpenOut) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	h.file, out.Fh = file, fs.number(h)
	if flags&unix.O_APPEND != 0 {
		out.OpenFlags |= fuse.FOPEN_DIRECT_IO // or else the kernel would cut an append at its idea of a page's end
	}
}

func (fs *fileSystem) Open(cancel <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	r := fs.begin(cancel, &in.InHeader)
	defer r.end()
	return r.statusOf(errOf(r.open(fs.node(in.NodeId), in.Flags, out)))
}

func (r *request) open(n *node, flags uint32, out *fuse.OpenOut) (*handle, error) {
	var groups []uint32
	r.fs.locked(func() {
		if n.attr.UID != r.caller.Uid {
			groups = append(groups, n.attr.GID)
		}
	})
	h, err := r.addHandle(n, r.user(groups...), flags)
	if err != nil {
		return nil, err
	}
	r.fs.locked(func() { r.fs.endRetry(r.caller.Pid) })
	file, attr, err := r.fs.client.As(r.ctx, h.user).Open(n.handle, h.access)
	if err == nil {
		r.fs.opened(h, file, flags, out)
		err = r.checkAtOpen(h, attr, out)
	}
	if err != nil {
		r.fs.locked(n.expire)
		r.fs.discard(h)
	}
	return h, err
}

func (fs *fileSystem) Create(cancel <-chan struct{}, in *fuse.CreateIn, text string, out *fuse.CreateOut) fuse.Status {
	r := fs.begin(cancel, &in.InHeader)
	defer r.end()
	dir := fs.node(in.NodeId)
	for range maxTries {
		err := r.create(dir, text, in, out)
		if err != syscall.EEXIST || in.Flags&unix.O_EXCL != 0 {
			return r.statusOf(err)
		}
		if err = r.openInstead(dir, text, in.Flags, out); err != syscall.ENOENT && err != syscall.ESTALE {
			return r.statusOf(err)
		}
	}
	return r.statusOf(syscall.ESTALE) // which has the kernel walk the path again
}

func (r *request) create(dir *node, text string, in *fuse.CreateIn, out *fuse.CreateOut) error {
	user := r.maker(dir)
	file, made, err := r.fs.client.As(r.ctx, user).Create(dir.handle, text, withMode(in.Mode), accessOf(in.Flags))
	n, err := r.added(dir, text, made, err, &out.EntryOut)
	var h *handle
	if err == nil {
		if h, err = r.addHandle(n, user, in.Flags); err != nil {
			r.fs.Forget(n.id, 1)
		}
	}
	if err == nil {
		r.fs.opened(h, file, in.Flags, &out.OpenOut)
	} else if file != nil {
		_ = file.Close(r.ctx) // it has written nothing
	}
	return err
}

// openInstead opens a file that another client has made since the kernel looked.
func (r *request) openInstead(dir *node, text string, flags uint32, out *fuse.CreateOut) (err error) {
	n, err := r.lookup(dir, text, &out.EntryOut)
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			r.fs.Forget(n.id, 1)
		}
	}()
	if out.Mode&unix.S_IFMT != formatByType[gonfs.FileTypeRegular] {
		return syscall.ESTALE
	}
	h, err := r.open(n, flags, &out.OpenOut)
	if err != nil {
		return err
	}
	if flags&unix.O_TRUNC != 0 { // the kernel takes the file for a new one
		err = r.change(n, h.user, nfsclient.Settings{Size: new(uint64)})
	}
	var valid time.Duration
	if err == nil {
		valid, err = r.describe(n, &out.Attr) // the lookup's answer is from before the open
	}
	if err != nil {
		r.fs.discard(h)
	}
	out.SetAttrTimeout(valid)
	return err
}

// discard releases a handle that the kernel has not been given, so that nothing was written through it.
func (fs *fileSystem) discard(h *handle) { go func() { _ = fs.release(h) }() }
