//go:build linux

package volume

import (
	"math"

	"golang.org/x/sys/unix"
)

// earlyWriteback is the size from which a write is sent on to the disk at once,
// so that the commit finds little left to do.
const earlyWriteback = 128 << 10

// Stat returns a file's attributes.
func (v *Volume) Stat(ref Ref) (Attr, error) {
	f, st, err := v.acquireStat(ref)
	if err != nil {
		return Attr{}, err
	}
	f.release()
	return v.public(&st), nil
}

// Readlink returns a symlink's target.
func (v *Volume) Readlink(ref Ref) (string, Attr, error) {
	f, st, err := v.acquireStat(ref)
	if err != nil {
		return "", Attr{}, err
	}
	defer f.release()
	if !st.isSymlink() {
		return "", v.public(&st), unix.EINVAL
	}
	var buf [unix.PathMax]byte
	n, err := unix.Readlinkat(f.fd, "", buf[:])
	return string(buf[:max(n, 0)]), v.public(&st), err
}

// A Reader is a regular file that a caller may read. It must be closed.
type Reader struct {
	Attr Attr
	FD   int // for splice; valid until Close
	file *file
}

// OpenReader checks that the caller may read a file, or execute it, which a
// client cannot do without reading. Attr may be known despite an error.
func (v *Volume) OpenReader(cred Cred, ref Ref) (Reader, error) {
	f, st, err := v.acquireStat(ref)
	if err != nil {
		return Reader{}, err
	}
	r := Reader{Attr: v.public(&st), file: f}
	if err = v.caller(cred).checkData(&st.Attr, MayRead|MayExec); err == nil {
		r.FD, err = f.forReading()
	}
	if err != nil {
		f.release()
	}
	return r, err
}

// ReadAt fills p, or as much of it as the file holds. It calls waiting first if
// it has to go to the disk.
func (r *Reader) ReadAt(p []byte, offset int64, waiting func()) (int, error) {
	done := 0
	if v := r.file.volume; !v.noNowait.Load() && len(p) > 0 {
		n, err := unix.Preadv2(r.FD, [][]byte{p}, offset, unix.RWF_NOWAIT)
		if done = max(n, 0); err != nil && err != unix.EAGAIN {
			v.noNowait.Store(true)
		} else if done < len(p) {
			waiting()
		}
	}
	for done < len(p) {
		n, err := unix.Pread(r.FD, p[done:], offset+int64(done))
		if err == unix.EINTR {
			continue
		} else if err != nil || n == 0 {
			return done, err
		}
		done += n
	}
	return done, nil
}

// Close releases the file.
func (r *Reader) Close() { r.file.release() }

// Write writes all of p, and syncs it if stable is set. The verifier that it
// returns differs from a later Commit's if the data may have been lost.
func (v *Volume) Write(cred Cred, ref Ref, offset uint64, p []byte, stable bool) (after Attr, verifier uint64, err error) {
	if err := v.awaitIndex(); err != nil {
		return Attr{}, 0, err
	}
	f, err := v.acquire(ref)
	if err != nil {
		return Attr{}, 0, err
	}
	defer f.release()
	verifier = v.verifier.Load()
	if after, err = v.write(v.caller(cred), f, offset, p); err != nil {
		return after, 0, err
	}
	switch {
	case stable:
		// Another caller's sync may have met, and used up, this data's failure.
		if err = v.syncWithNames(f); err == nil && verifier != v.verifier.Load() {
			err = unix.EAGAIN
		}
	case len(p) >= earlyWriteback && v.durability != None:
		// Only a hint. Failures are kept for the next fsync.
		_ = unix.SyncFileRange(int(f.writer.Load()), int64(offset), int64(len(p)), unix.SYNC_FILE_RANGE_WRITE)
	}
	return after, verifier, err
}

func (v *Volume) write(c caller, f *file, offset uint64, p []byte) (Attr, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	st, err := f.stat()
	if err != nil {
		return Attr{}, err
	}
	if err := c.checkData(&st.Attr, MayWrite); err != nil || len(p) == 0 {
		return v.public(&st), err
	}
	if offset > math.MaxInt64-uint64(len(p)) {
		return v.public(&st), unix.EFBIG
	}
	fd, err := f.forWriting()
	if err != nil {
		return v.public(&st), err
	}
	reserved := v.growth(fd, &st.Attr, int64(offset), len(p))
	if err := v.reserve(reserved); err != nil {
		return v.public(&st), err
	}
	if mode := withoutSetID(st.Mode); mode != st.Mode && !c.super && v.pool.self.privileged {
		err = unix.Fchmod(fd, mode&0o7777)
	}
	if err == nil {
		if err = writeAll(fd, p, int64(offset)); err != nil && err != unix.EFBIG {
			v.lostData("write", err)
		}
		f.dirty.Store(v.durability != None)
	}
	after := f.attr()
	v.settle(reserved, f.node, &after)
	v.changes.touch(st.Ino)
	return after, err
}

func writeAll(fd int, p []byte, offset int64) error {
	for len(p) > 0 {
		n, err := unix.Pwrite(fd, p, offset)
		if err == unix.EINTR {
			continue
		} else if err == unix.EINVAL {
			return unix.EFBIG // past the largest offset that this file system has
		} else if err != nil {
			return err
		}
		p, offset = p[n:], offset+int64(n)
	}
	return nil
}

// Commit syncs a file, and returns the verifier to compare with its Writes'.
func (v *Volume) Commit(ref Ref) (after Attr, verifier uint64, err error) {
	f, st, err := v.acquireStat(ref)
	if err != nil {
		return Attr{}, 0, err
	}
	defer f.release()
	// A client commits everyone's writes with one user's credentials, and
	// syncing gives nothing away: so only the file's type is checked.
	if err = (caller{super: true}).checkData(&st.Attr, MayWrite); err == nil {
		err = v.syncWithNames(f)
	}
	// Allocation was delayed until now, and may have taken more blocks.
	f.mu.Lock()
	after = f.attr()
	v.settle(0, f.node, &after)
	f.mu.Unlock()
	return after, v.verifier.Load(), err
}
