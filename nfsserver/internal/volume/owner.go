//go:build linux

package volume

import "golang.org/x/sys/unix"

// openAsOwner widens the file's mode for as long as it takes to open it. An owner may go on
// using a file that it made read-only, but the kernel holds an unprivileged server to the mode.
// The caller holds openMu, which keeps out other callers' chmods.
func (f *file) openAsOwner(flags int) (int, error) {
	// A write clears setuid, so the mode must be left alone once there can be one.
	if writer := f.writer.Load(); writer >= 0 {
		return unix.FcntlInt(uintptr(writer), unix.F_DUPFD_CLOEXEC, 0)
	}
	st, err := statAt(f.fd, "")
	if err != nil {
		return -1, unix.EACCES
	}
	path, mode := procPath(f.fd), st.Mode&0o7777
	wide := mode | unix.S_IRUSR
	if flags != unix.O_RDONLY {
		wide |= unix.S_IWUSR
	}
	end := widened.begin(&st)
	defer end()
	if err := unix.Chmod(path, wide); err != nil {
		return -1, unix.EACCES
	}
	fd, err := unix.Open(path, flags|unix.O_CLOEXEC, 0)
	// A chmod that was made directly on the disk meanwhile stands.
	var now unix.Stat_t
	if err := unix.Fstat(f.fd, &now); err != nil || now.Mode&0o777 == wide&0o777 {
		_ = unix.Chmod(path, mode) // it has just worked
	}
	return fd, err
}
