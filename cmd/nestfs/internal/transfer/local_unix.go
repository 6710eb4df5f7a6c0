//go:build linux || darwin

package transfer

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func describe(info fs.FileInfo) *Entry {
	st := info.Sys().(*syscall.Stat_t)
	e := &Entry{Mode: info.Mode(), UID: st.Uid, GID: st.Gid, Mtime: info.ModTime(), ctime: ctimeOf(st)}
	if e.Mode.IsRegular() {
		e.Size = info.Size()
	}
	// These types differ between systems.
	device, rdev, names := uint64(st.Dev), uint64(st.Rdev), uint64(st.Nlink)
	e.major, e.minor = unix.Major(rdev), unix.Minor(rdev)
	e.id, e.names = fileID{device: device, inode: st.Ino}, names
	return e
}

func isNotAllowed(err error) bool {
	return errors.Is(err, unix.EPERM) || errors.Is(err, errors.ErrUnsupported)
}

func localExtents(f *os.File, size int64) ([]extent, error) {
	found, err := findExtents(size, func(from int64) (extent, error) {
		start, err := unix.Seek(int(f.Fd()), from, unix.SEEK_DATA)
		if err != nil {
			return extent{}, err
		}
		end, err := unix.Seek(int(f.Fd()), start, unix.SEEK_HOLE)
		return extent{start, max(1, end-start)}, err
	})
	if err != nil {
		return wholeFile(size), nil //nolint:nilerr // this file system does not say
	}
	return found, nil
}

// mknod goes by a path, as macOS has no call that starts at a directory. The name is a plain one.
func (d localDir) mknod(name string, e *Entry) error {
	kind, known := map[fs.FileMode]uint32{
		fs.ModeNamedPipe: unix.S_IFIFO, fs.ModeSocket: unix.S_IFSOCK,
		fs.ModeDevice: unix.S_IFBLK, fs.ModeDevice | fs.ModeCharDevice: unix.S_IFCHR,
	}[e.Mode.Type()]
	if !known {
		return errors.ErrUnsupported
	}
	return unix.Mknod(filepath.Join(d.root.Name(), name), kind|0o600, int(unix.Mkdev(e.major, e.minor)))
}

// setTimeOf does without os.Chtimes, which follows links, and wraps around at the years 1678 and 2262.
func (d localDir) setTimeOf(name string, e *Entry) error {
	mtime, err := unix.TimeToTimespec(e.Mtime)
	if err != nil {
		return err
	}
	dir, err := d.root.Open(".")
	if err != nil {
		return err
	}
	defer dir.Close()
	now := unix.NsecToTimespec(time.Now().UnixNano())
	return unix.UtimesNanoAt(int(dir.Fd()), name, []unix.Timespec{now, mtime}, unix.AT_SYMLINK_NOFOLLOW)
}

// readXattrs returns the user.* attributes, and whether the file has others that are worth a warning.
func readXattrs(at string) (values map[string][]byte, hasOthers bool, _ error) {
	if size, err := unix.Listxattr(at, nil); err != nil {
		return nil, false, nil //nolint:nilerr // this file system has none
	} else if size == 0 {
		return map[string][]byte{}, false, nil
	}
	buf := make([]byte, 64<<10)
	size, err := unix.Listxattr(at, buf)
	if err != nil {
		return nil, false, err
	}
	values = map[string][]byte{}
	for full := range strings.SplitSeq(string(buf[:size]), "\x00") {
		name, isUsers := strings.CutPrefix(full, xattrPrefix)
		if !isUsers {
			// The system itself puts these labels on every file.
			hasOthers = hasOthers || full != "" && full != "security.selinux" && full != "com.apple.provenance"
			continue
		}
		n, err := unix.Getxattr(at, full, buf)
		if err != nil {
			return nil, false, fmt.Errorf("the attribute %s: %w", full, err)
		}
		values[name] = bytes.Clone(buf[:n])
	}
	return values, hasOthers, nil
}

func removeXattr(f *os.File, name string) error {
	return unix.Fremovexattr(int(f.Fd()), xattrPrefix+name)
}

func setXattr(f *os.File, name string, value []byte) error {
	return unix.Fsetxattr(int(f.Fd()), xattrPrefix+name, value, 0)
}
