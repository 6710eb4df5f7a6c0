//go:build linux

package volume

import (
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/descriptors"
)

// Stat returns a file's attributes.
func (c Call) Stat(ref inode.Ref) (inode.Attr, error) {
	f, attr, err := c.openAndStat(ref)
	if err == nil {
		f.Release()
	}
	return attr, err
}

// Access returns what the file's mode and the caller's terms grant.
func (c Call) Access(ref inode.Ref) (Perm, inode.Attr, error) {
	attr, err := c.Stat(ref)
	if err != nil {
		return 0, attr, err
	}
	return c.Granted(&attr), attr, nil
}

// Granted is Access for attributes that are at hand.
func (c Call) Granted(a *inode.Attr) Perm {
	perm := c.caller.granted(a)
	if c.readOnly {
		perm &^= MayWrite
	}
	return perm
}

// Readlink returns a symlink's target.
func (c Call) Readlink(ref inode.Ref) (string, inode.Attr, error) {
	f, attr, err := c.openAndStat(ref)
	if err != nil {
		return "", attr, err
	}
	defer f.Release()
	if !attr.IsSymlink() {
		return "", attr, unix.EINVAL
	}
	target, err := disk.Readlink(f.FD)
	return target, attr, err
}

// A Reader is a regular file that a caller may read. It must be closed.
type Reader struct {
	Attr inode.Attr
	FD   int // for splice; valid until Close
	call Call
	file *descriptors.File
}

// OpenReader checks that the caller may read a file, or execute it, which a
// client cannot do without reading. Attr may be known despite an error.
func (c Call) OpenReader(ref inode.Ref) (Reader, error) {
	f, attr, err := c.openAndStat(ref)
	if err != nil {
		return Reader{}, err
	}
	r := Reader{Attr: attr, call: c, file: f}
	err = c.caller.checkData(&attr, MayRead|MayExec)
	if err == nil {
		r.FD, err = f.ForReading()
	}
	if err != nil {
		f.Release()
	}
	return r, err
}

// ReadAt fills p, or as much of it as the file holds.
func (r *Reader) ReadAt(p []byte, offset int64) (int, error) {
	done := r.readCached(p, offset)
	for done < len(p) {
		n, err := unix.Pread(r.FD, p[done:], offset+int64(done))
		if err == unix.EINTR {
			continue
		}
		if err != nil || n == 0 {
			return done, err
		}
		done += n
	}
	return done, nil
}

// readCached reads what the kernel has at hand. If that is not all, the call will wait.
func (r *Reader) readCached(p []byte, offset int64) int {
	v := r.call.volume
	if len(p) == 0 || v.noNowait.Load() {
		return 0
	}
	n, err := unix.Preadv2(r.FD, [][]byte{p}, offset, unix.RWF_NOWAIT)
	if err != nil && err != unix.EAGAIN {
		v.noNowait.Store(true)
	} else if n < len(p) {
		r.call.patience.WillWait()
	}
	return max(n, 0)
}

// Seek returns where the next data or hole begins, from an offset on. It
// returns ENXIO if there is none. Whence is SEEK_DATA or SEEK_HOLE.
func (r *Reader) Seek(offset int64, whence int) (int64, error) {
	return unix.Seek(r.FD, offset, whence)
}

// Close releases the file.
func (r *Reader) Close() { r.file.Release() }
