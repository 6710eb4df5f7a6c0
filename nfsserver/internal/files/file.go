//go:build linux

package files

import (
	"io"
	"io/fs"
	"os"
	"sync"

	"github.com/go-git/go-billy/v5"
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

// A file is open for changes.
type file struct {
	billy.File // on the disk, for reading, seeking and locking
	call       volume.Call
	ref        inode.Ref
	appends    bool

	mu sync.Mutex // makes a write and its move of the offset one step
}

func (f *filesystem) OpenFile(path string, flag int, mode fs.FileMode) (billy.File, error) {
	writes := flag&unix.O_ACCMODE != os.O_RDONLY
	if !writes && flag&(os.O_CREATE|os.O_TRUNC) == 0 {
		return f.Filesystem.OpenFile(path, flag, mode)
	}
	ref, err := f.findOrCreate(path, flag, mode)
	if err != nil {
		return nil, pathError("open", path, err)
	}
	// The store checks the right to write. The kernel would refuse it for a new file whose mode is read-only.
	disk, err := f.Filesystem.OpenFile(path, os.O_RDONLY, 0)
	if err != nil || !writes {
		return disk, err
	}
	return &file{File: disk, call: f.enter(), ref: ref, appends: flag&os.O_APPEND != 0}, nil
}

func (f *filesystem) findOrCreate(path string, flag int, mode fs.FileMode) (ref inode.Ref, err error) {
	names, err := f.resolve(path)
	if err != nil {
		return ref, err
	}
	if len(names) == 0 {
		return ref, unix.EISDIR
	}
	size := inode.Option[uint64]{Set: flag&os.O_TRUNC != 0}
	if flag&os.O_CREATE == 0 {
		ref, err = f.find(names, inode.Option[uint32]{})
		if err == nil && size.Set {
			_, err = f.enter().SetAttr(ref, inode.Settings{Size: size}, nil)
		}
		return ref, err
	}
	last := len(names) - 1
	dir, err := f.find(names[:last], inode.Some(f.masked(parentMode)))
	if err != nil {
		return ref, err
	}
	entry, _, err := f.enter().Create(dir, names[last], volume.Spec{
		Type:     unix.S_IFREG,
		Settings: inode.Settings{Mode: inode.Some(f.masked(mode)), Size: size},
		Reuse:    flag&os.O_EXCL == 0,
	})
	return entry.Ref, err
}

func (f *file) Write(p []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	offset, err := f.Seek(0, io.SeekCurrent)
	if err != nil {
		return 0, err
	}
	end := offset + int64(len(p))
	if f.appends {
		var after inode.Attr
		after, err = f.call.Append(f.ref, p)
		end = int64(after.Size)
	} else {
		_, _, err = f.call.Write(f.ref, uint64(offset), p, false)
	}
	if err != nil {
		return 0, pathError("write", f.Name(), err)
	}
	_, err = f.Seek(end, io.SeekStart)
	return len(p), err
}

func (f *file) Truncate(size int64) error {
	_, err := f.call.SetAttr(f.ref, inode.Settings{Size: inode.Some(uint64(size))}, nil)
	return pathError("truncate", f.Name(), err)
}
