//go:build linux

package fusefs

import (
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/hardclient"
)

// onHandle runs a request on an open file.
func (fs *fileSystem) onHandle(
	cancel <-chan struct{}, in *fuse.InHeader, fh uint64, run func(*request, *handle) error,
) fuse.Status {
	h := fs.handle(fh)
	if h == nil {
		return fuse.Status(syscall.ENOTCONN)
	}
	r := fs.begin(cancel, in)
	defer r.end()
	return r.statusOf(run(r, h))
}

func (r *request) asOpener(h *handle) hardclient.Caller { return r.fs.client.As(r.ctx, h.user) }

func (fs *fileSystem) Read(cancel <-chan struct{}, in *fuse.ReadIn, p []byte) (fuse.ReadResult, fuse.Status) {
	var n int
	status := fs.onHandle(cancel, &in.InHeader, in.Fh, func(r *request, h *handle) (err error) {
		n, err = r.asOpener(h).Read(h.node.handle, p[:in.Size], in.Offset)
		return err
	})
	if status != fuse.OK {
		return nil, status
	}
	return fuse.ReadResultData(p[:n]), fuse.OK
}

func (fs *fileSystem) Write(cancel <-chan struct{}, in *fuse.WriteIn, p []byte) (uint32, fuse.Status) {
	return uint32(len(p)), fs.onHandle(cancel, &in.InHeader, in.Fh, func(r *request, h *handle) (err error) {
		fs.writing.RLock()
		defer fs.writing.RUnlock()
		if fs.running.Err() != nil {
			return syscall.ENOTCONN
		}
		defer fs.noteWritten(h, in.Offset+uint64(len(p)))
		isMapped := in.WriteFlags&fuse.WRITE_CACHE != 0
		if in.Flags&unix.O_APPEND != 0 && !isMapped {
			err = h.file.Append(r.ctx, p) // the kernel's offset is from an old size
		} else {
			err = h.file.WriteAt(r.ctx, p, in.Offset)
		}
		// The kernel follows only a cached write with a request to sync.
		if in.Flags&(unix.O_DIRECT|unix.O_DSYNC) != 0 && !isMapped && err == nil {
			return h.file.Sync(r.ctx)
		}
		return err
	})
}

// noteWritten follows a change of data that reaches up to an offset.
func (fs *fileSystem) noteWritten(h *handle, end uint64) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	h.node.expire()
	h.node.isWritten, h.node.pages, h.node.size = true, version{}, max(h.node.size, end)
}

func (fs *fileSystem) Fsync(cancel <-chan struct{}, in *fuse.FsyncIn) fuse.Status {
	return fs.onHandle(cancel, &in.InHeader, in.Fh, func(r *request, h *handle) error { return h.file.Sync(r.ctx) })
}

func (fs *fileSystem) Lseek(cancel <-chan struct{}, in *fuse.LseekIn, out *fuse.LseekOut) fuse.Status {
	return fs.onHandle(cancel, &in.InHeader, in.Fh, func(r *request, h *handle) (err error) {
		out.Offset, err = r.asOpener(h).Seek(h.node.handle, in.Offset, in.Whence == unix.SEEK_HOLE)
		return err
	})
}

func (fs *fileSystem) Fallocate(cancel <-chan struct{}, in *fuse.FallocateIn) fuse.Status {
	const punch = unix.FALLOC_FL_PUNCH_HOLE | unix.FALLOC_FL_KEEP_SIZE
	if in.Mode != 0 && in.Mode != punch {
		return fuse.ENOTSUP // NFS has only those two
	}
	return fs.onHandle(cancel, &in.InHeader, in.Fh, func(r *request, h *handle) error {
		defer fs.noteWritten(h, 0)
		return r.asOpener(h).Allocate(h.node.handle, in.Offset, in.Length, in.Mode == punch)
	})
}
