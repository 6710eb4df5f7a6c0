//go:build linux

package descriptors

import (
	"container/list"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/index"
)

// A File is an open node. While anyone holds it, it is the node's only one, so
// its locks are the inode's.
type File struct {
	group *Group
	Node  *index.Node
	// FD pins the inode. It is usually an O_PATH descriptor, which is safe to
	// take on anything; regular files and directories are reopened through it.
	FD int

	refs    atomic.Int32 // callers, and 1 for the cache
	Checked atomic.Int64 // the epoch in which its name was last seen to be right
	dirty   atomic.Bool

	// Guarded by Cache.mu.
	place *list.Element
	used  int64

	// Changing is held by a change of which the file is the target.
	Changing sync.Mutex

	openMu         sync.Mutex
	reader, writer atomic.Int32 // -1 until needed

	fsyncs
}

func newFile(g *Group, n *index.Node, fd int, writable bool, epoch int64) *File {
	f := &File{group: g, Node: n, FD: fd, used: epoch}
	f.syncEnded.L = &f.syncMu
	f.refs.Store(2)
	f.Checked.Store(epoch)
	f.reader.Store(-1)
	f.writer.Store(-1)
	if writable {
		f.writer.Store(int32(fd))
	}
	return f
}

func (f *File) idle() bool { return f.refs.Load() == 1 }

// Release gives up the file, which the last holder closes.
func (f *File) Release() {
	if f.refs.Add(-1) == 0 {
		f.close()
	}
}

func (f *File) close() {
	f.SetDirty(false) // only a file that has left the volume is closed unsynced
	for _, fd := range [...]int{int(f.reader.Load()), int(f.writer.Load())} {
		if fd >= 0 && fd != f.FD {
			unix.Close(fd)
		}
	}
	unix.Close(f.FD)
}

// SetDirty says whether the file has unsynced data.
func (f *File) SetDirty(dirty bool) {
	if f.dirty.Swap(dirty) == dirty {
		return
	}
	step := int32(-1)
	if dirty {
		step = 1
	}
	f.group.dirty.Add(step)
	f.group.Cache.dirty.Add(step)
}

// ForReading returns a descriptor to read or sync a regular file or a directory.
func (f *File) ForReading() (int, error) {
	if fd := f.writer.Load(); fd >= 0 {
		return int(fd), nil
	}
	return f.reopen(&f.reader, unix.O_RDONLY)
}

// ForWriting returns a descriptor to write a regular file.
func (f *File) ForWriting() (int, error) { return f.reopen(&f.writer, unix.O_RDWR) }

func (f *File) reopen(slot *atomic.Int32, flags int) (int, error) {
	if fd := slot.Load(); fd >= 0 {
		return int(fd), nil
	}
	f.openMu.Lock()
	defer f.openMu.Unlock()
	if fd := slot.Load(); fd >= 0 {
		return int(fd), nil
	}
	fd, err := unix.Open(disk.ProcPath(f.FD), flags|unix.O_CLOEXEC, 0)
	if writer := f.writer.Load(); err == unix.EACCES && writer >= 0 {
		// A write clears setuid, so the mode must be left alone once there can be one.
		fd, err = unix.FcntlInt(uintptr(writer), unix.F_DUPFD_CLOEXEC, 0)
	} else if err == unix.EACCES {
		fd, err = disk.OpenAsOwner(f.FD, flags)
	}
	if err != nil {
		return -1, f.group.Cache.FreeIfExhausted(err)
	}
	slot.Store(int32(fd))
	return fd, nil
}

// ReadEntries passes a directory's names to visit, but for "." and "..".
func (f *File) ReadEntries(visit func(disk.Entry) error) error {
	d := f.group.Cache
	fd, err := unix.Open(disk.ProcPath(f.FD), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return d.FreeIfExhausted(err)
	}
	defer unix.Close(fd)
	return d.kernel.ReadEntries(fd, visit)
}

// IsDirty reports whether the file has unsynced data.
func (f *File) IsDirty() bool { return f.dirty.Load() }

// Apply sets all of the file's attributes but its size.
func (f *File) Apply(s inode.Settings) error {
	f.openMu.Lock() // disk.OpenAsOwner may have widened the mode for a moment
	defer f.openMu.Unlock()
	return disk.Apply(f.FD, s)
}

// StartWriteback sends a range that has been written on to the disk. It is only a
// hint: failures are kept for the next fsync.
func (f *File) StartWriteback(s disk.Span) {
	_ = unix.SyncFileRange(int(f.writer.Load()), s.Offset, s.Length, unix.SYNC_FILE_RANGE_WRITE)
}

// fsyncs numbers the fsyncs of one file, which take turns. Callers that arrive
// during one share the next. Taking turns also matters because the kernel
// reports a failure to only one of those that run together.
type fsyncs struct {
	// SyncsOwed counts the changes that have not been synced yet, writes that wait for a commit aside.
	SyncsOwed               atomic.Int32
	syncsBegun, SyncsFailed atomic.Uint64

	syncMu         sync.Mutex
	syncEnded      sync.Cond
	syncsEnded     uint64
	lastFailedSync uint64
	syncErr        error // of lastFailedSync
}

// Sync makes durable all that was done to a regular file or a directory before the call.
func (f *File) Sync() error { return f.awaitSync(f.nextSync()) }

// nextSync returns the number of the first fsync that will begin from now on.
func (f *File) nextSync() uint64 { return f.syncsBegun.Load() + 1 }

// awaitSync waits for that fsync, making it if need be. It fails if that one or
// a later one has failed, since a success does not make up for an earlier failure.
func (f *File) awaitSync(wanted uint64) error {
	fd, err := f.ForReading()
	if err != nil {
		return err
	}
	f.syncMu.Lock()
	defer f.syncMu.Unlock()
	for f.syncsEnded < wanted {
		if f.syncsBegun.Load() > f.syncsEnded {
			f.syncEnded.Wait()
		} else {
			f.takeTurn(fd)
		}
	}
	if f.lastFailedSync >= wanted {
		return f.syncErr
	}
	return nil
}

// takeTurn makes the next fsync. It lets go of syncMu meanwhile.
func (f *File) takeTurn(fd int) {
	// Until it has ended, the file is no cleaner than it was.
	f.SyncsOwed.Add(1)
	f.SetDirty(false)
	turn := f.syncsBegun.Add(1)
	f.syncMu.Unlock()
	err := error(unix.EINTR)
	for err == unix.EINTR {
		err = f.group.Cache.kernel.Fsync(fd)
	}
	if err == unix.EINVAL && f.Node.Dir {
		err = nil // this file system has no way to sync a directory
	}
	f.syncMu.Lock()
	if err != nil {
		f.SyncsFailed.Add(1)
		f.lastFailedSync, f.syncErr = turn, err
		f.group.LostData("sync", err)
	}
	f.SyncsOwed.Add(-1)
	f.syncsEnded = turn
	f.syncEnded.Broadcast()
}
