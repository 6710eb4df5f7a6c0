//go:build linux

package volume

import (
	"container/list"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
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

	// Guarded by descriptors.mu.
	place *list.Element
	used  int64

	// mu is held by a change of which the file is the target.
	mu sync.Mutex

	openMu         sync.Mutex
	reader, writer atomic.Int32 // -1 until needed

	fsyncs
}

func newFile(v *Volume, n *node, fd int, writable bool, epoch int64) *file {
	f := &file{volume: v, node: n, fd: fd, used: epoch}
	f.syncEnded.L = &f.syncMu
	f.refs.Store(2)
	f.checked.Store(epoch)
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

func (f *file) close() {
	f.setDirty(false) // only a file that has left the volume is closed unsynced
	for _, fd := range [...]int{int(f.reader.Load()), int(f.writer.Load())} {
		if fd >= 0 && fd != f.fd {
			unix.Close(fd)
		}
	}
	unix.Close(f.fd)
}

func (f *file) setDirty(dirty bool) {
	if f.dirty.Swap(dirty) == dirty {
		return
	}
	step := int32(-1)
	if dirty {
		step = 1
	}
	f.volume.dirtyFiles.Add(step)
	f.volume.pool.descriptors.dirty.Add(step)
}

func (f *file) stat() (disk.Stat, error) {
	st, err := disk.StatAt(f.fd, "")
	if err == unix.ENOENT || err == nil && st.Nlink == 0 {
		f.volume.forgetDeleted(f.node)
		return disk.Stat{}, unix.ESTALE
	}
	return st, err
}

// attr returns the file's attributes if they can be had.
func (f *file) attr() inode.Attr {
	st, err := f.stat()
	if err != nil {
		return inode.Attr{}
	}
	return f.volume.shownAttr(&st)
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
	fd, err := unix.Open(disk.ProcPath(f.fd), flags|unix.O_CLOEXEC, 0)
	if writer := f.writer.Load(); err == unix.EACCES && writer >= 0 {
		// A write clears setuid, so the mode must be left alone once there can be one.
		fd, err = unix.FcntlInt(uintptr(writer), unix.F_DUPFD_CLOEXEC, 0)
	} else if err == unix.EACCES {
		fd, err = disk.OpenAsOwner(f.fd, flags)
	}
	if err != nil {
		return -1, f.volume.pool.descriptors.freeIfExhausted(err)
	}
	slot.Store(int32(fd))
	return fd, nil
}

// chargeFor returns the charge of an open file that has these attributes.
func (f *file) chargeFor(a *inode.Attr) int64 {
	v := f.volume
	if f.node == v.index.root {
		// The root cannot be removed to free its blocks, so a charge could fill an
		// empty volume for good. The limit on files and links bounds its size.
		return 0
	}
	return v.traits.ChargeOpen(a, f.fd, f.forReading)
}

// ReadEntries passes a directory's names to visit, but for "." and "..".
func (f *file) readEntries(visit func(disk.Entry) error) error {
	pool := f.volume.pool
	fd, err := unix.Open(disk.ProcPath(f.fd), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return pool.descriptors.freeIfExhausted(err)
	}
	defer unix.Close(fd)
	return pool.kernel.ReadEntries(fd, visit)
}
