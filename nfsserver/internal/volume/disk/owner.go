//go:build linux

package disk

import (
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// widened has the files whose modes OpenAsOwner has widened for a moment. A caller
// that saw such a mode would cache it, and a copy would keep it for good. It is
// one for the process because StatAt, which hides them, knows no volume.
var widened = widenings{modes: map[inodeID]uint32{}}

type inodeID struct{ device, ino uint64 }

type widenings struct {
	begun, ended atomic.Uint64 // written under mu

	mu    sync.Mutex
	modes map[inodeID]uint32 // the true ones
}

// begin is called before the mode is widened, and end after it has been put back.
func (w *widenings) begin(st *Stat) (end func()) {
	key := inodeID{st.Device, st.Ino}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.modes[key] = st.Mode
	w.begun.Add(1)
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.modes, key)
		w.ended.Add(1)
	}
}

// OpenAsOwner widens a file's mode for as long as it takes to open it. An owner may go on
// using a file that it made read-only, but the kernel holds an unprivileged server to the mode.
// The caller keeps out other callers' chmods and writes.
func OpenAsOwner(pin, flags int) (int, error) {
	st, err := StatAt(pin, "")
	if err != nil {
		return -1, unix.EACCES
	}
	path, mode := ProcPath(pin), st.Mode&0o7777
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
	if err := unix.Fstat(pin, &now); err != nil || now.Mode&0o777 == wide&0o777 {
		_ = unix.Chmod(path, mode) // it has just worked
	}
	return fd, err
}
