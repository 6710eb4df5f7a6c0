//go:build linux

package volume

import (
	"container/list"
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// A file is an open node. While anyone holds it, it is the node's only one, so
// its locks are the inode's.
type file struct {
	volume *Volume
	node   *node
	// fd pins the inode. It is usually an O_PATH descriptor, which is safe to
	// take on anything; regular files and directories are reopened through it.
	fd int

	refs    atomic.Int32 // callers, and 1 for the pool
	checked atomic.Int64 // the epoch in which its name was last seen to be right
	dirty   atomic.Bool
	begun   atomic.Uint64 // syncs

	// Guarded by Pool.mu.
	place *list.Element
	used  int64

	mu sync.Mutex

	openMu         sync.Mutex
	reader, writer atomic.Int32 // -1 until needed

	syncMu  sync.Mutex
	synced  uint64 // the last of begun to have ended
	syncErr error
}

func newFile(v *Volume, n *node, fd int, writable bool) *file {
	f := &file{volume: v, node: n, fd: fd, used: v.pool.epoch.Load()}
	f.refs.Store(2)
	f.checked.Store(f.used)
	f.reader.Store(-1)
	f.writer.Store(-1)
	if writable {
		f.writer.Store(int32(fd))
	}
	return f
}

func (f *file) idle() bool { return f.refs.Load() == 1 }

func (f *file) release() {
	if f.refs.Add(-1) == 0 {
		f.close()
	}
}

// releaseInBackground is release for a deleted file, whose last close frees its
// blocks and may wait for the disk.
func (f *file) releaseInBackground() {
	if f.refs.Add(-1) > 0 {
		return
	}
	closers := f.volume.pool.closers
	select {
	case closers <- struct{}{}:
		go func() { f.close(); <-closers }()
	default:
		f.close()
	}
}

func (f *file) close() {
	for _, fd := range [...]int{int(f.reader.Load()), int(f.writer.Load())} {
		if fd >= 0 && fd != f.fd {
			unix.Close(fd)
		}
	}
	unix.Close(f.fd)
}

func (f *file) stat() (stat, error) {
	st, err := statAt(f.fd, "")
	if err == unix.ENOENT || err == nil && st.Nlink == 0 {
		f.volume.forget(f.node)
		return stat{}, unix.ESTALE
	}
	return st, err
}

// attr returns the file's attributes if they can be had.
func (f *file) attr() Attr {
	st, err := f.stat()
	if err != nil {
		return Attr{}
	}
	return f.volume.public(&st)
}

// forReading returns a descriptor to read or sync a regular file or a directory.
func (f *file) forReading() (int, error) {
	if fd := f.writer.Load(); fd >= 0 {
		return int(fd), nil
	}
	return f.reopen(&f.reader, unix.O_RDONLY)
}

// forWriting returns a descriptor to write a regular file.
func (f *file) forWriting() (int, error) { return f.reopen(&f.writer, unix.O_RDWR) }

func (f *file) reopen(slot *atomic.Int32, flags int) (int, error) {
	if fd := slot.Load(); fd >= 0 {
		return int(fd), nil
	}
	f.openMu.Lock()
	defer f.openMu.Unlock()
	if fd := slot.Load(); fd >= 0 {
		return int(fd), nil
	}
	path := procPath(f.fd)
	fd, err := unix.Open(path, flags|unix.O_CLOEXEC, 0)
	if err == unix.EACCES {
		// Without privilege the kernel holds us to the mode, though the owner
		// may go on using a file that it made read-only.
		if st, statErr := statAt(f.fd, ""); statErr == nil && unix.Chmod(path, st.Mode&0o7777|0o600) == nil {
			fd, err = unix.Open(path, flags|unix.O_CLOEXEC, 0)
			_ = unix.Chmod(path, st.Mode&0o7777) // it has just worked
		}
	}
	if err != nil {
		return -1, f.volume.pool.shed(err)
	}
	slot.Store(int32(fd))
	return fd, nil
}

// readNames passes a directory's names to visit, at most batch at a time.
func (f *file) readNames(batch int, visit func([]string) error) error {
	fd, err := unix.Open(procPath(f.fd), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return f.volume.pool.shed(err)
	}
	dir := os.NewFile(uintptr(fd), "")
	defer dir.Close()
	for {
		names, err := dir.Readdirnames(batch)
		if err == io.EOF {
			return nil
		} else if errno, ok := errors.AsType[unix.Errno](err); ok {
			return errno
		} else if err != nil {
			return err
		}
		if err := visit(names); err != nil {
			return err
		}
	}
}
