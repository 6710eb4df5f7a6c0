//go:build linux

package volume

import "golang.org/x/sys/unix"

// openAsOwner widens the file's mode for as long as it takes to open it. An owner may go on
// using a file that it made read-only, but the kernel holds an unprivileged server to the mode.
func (f *file) openAsOwner(flags int) (int, error) {
	st, err := statAt(f.fd, "")
	if err != nil {
		return -1, unix.EACCES
	}
	path, mode := procPath(f.fd), st.Mode&0o7777
	if err := unix.Chmod(path, mode|0o600); err != nil {
		return -1, unix.EACCES
	}
	fd, err := unix.Open(path, flags|unix.O_CLOEXEC, 0)
	_ = unix.Chmod(path, mode) // it has just worked
	return fd, err
}
