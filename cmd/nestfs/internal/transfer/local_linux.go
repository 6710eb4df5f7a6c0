package transfer

import (
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func ctimeOf(st *syscall.Stat_t) time.Time { return time.Unix(st.Ctim.Unix()) }

const writebackEvery = 8 * chunkSize

// startWriteback lets the disk work while the rest of a file arrives, so that its sync is short.
func startWriteback(f *os.File, written chunk) {
	if end := written.offset + int64(len(written.data)); end/writebackEvery > written.offset/writebackEvery {
		_ = unix.SyncFileRange(int(f.Fd()), 0, end, unix.SYNC_FILE_RANGE_WRITE) // the sync reports any error
	}
}
