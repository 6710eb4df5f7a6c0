//go:build linux

package volume

import (
	"sync"
	"sync/atomic"
)

// widened has the files whose modes openAsOwner has widened for a moment. A caller
// that saw such a mode would cache it, and a copy would keep it for good. It is
// one for the process because statAt, which hides them, knows no volume.
var widened = widenings{modes: map[inode]uint32{}}

type inode struct{ device, ino uint64 }

type widenings struct {
	begun, ended atomic.Uint64 // written under mu

	mu    sync.Mutex
	modes map[inode]uint32 // the true ones
}

// begin is called before the mode is widened, and end after it has been put back.
func (w *widenings) begin(st *stat) (end func()) {
	key := inode{st.device, st.Ino}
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

// stat is statx with the true mode. It takes no lock unless some file was widened meanwhile.
func (w *widenings) stat(fd int, name string) (stat, error) {
	ended := w.ended.Load()
	st, err := statx(fd, name)
	if err != nil || w.begun.Load() == ended {
		return st, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	st, err = statx(fd, name) // the inode is in the kernel's cache now
	if mode, found := w.modes[inode{st.device, st.Ino}]; found {
		st.Mode = mode
	}
	return st, err
}
