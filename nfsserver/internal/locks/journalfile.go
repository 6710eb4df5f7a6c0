//go:build linux

package locks

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/statefile"
)

// roomAhead is how many zeros the file grows by, which is room for some 2,500 records.
const roomAhead = 256 << 10

// A journalFile takes records into blocks that it has already filled with zeros. So
// a sync changes neither its size nor its extents, and the file system need not commit
// its own journal. Blocks from fallocate would not do, as a first write converts them.
type journalFile struct {
	*os.File
	end, size int64
}

// reopenFile opens a journal whose records end at an offset. The last process
// may have been killed before it synced them, or the file's name.
func reopenFile(path string, end, size int) (*journalFile, error) {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(syncData(f), statefile.SyncDir(filepath.Dir(path))); err != nil {
		f.Close()
		return nil, err
	}
	return &journalFile{f, int64(end), int64(size)}, nil
}

func (f *journalFile) append(data []byte) error {
	end := f.end + int64(len(data))
	if _, err := f.WriteAt(data, f.end); err != nil {
		return err
	}
	f.end = end
	if end > f.size {
		n, _ := f.WriteAt(make([]byte, roomAhead), end) // on a full disk, syncs are only slower
		f.size = end + int64(n)
	}
	return nil
}

func (f *journalFile) discard() {
	f.Close()
	os.Remove(f.Name())
}

// syncData is fdatasync, for a file that may be closed meanwhile.
func syncData(f *os.File) error {
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	var syncErr error
	err = raw.Control(func(fd uintptr) { syncErr = os.NewSyscallError("fdatasync", unix.Fdatasync(int(fd))) })
	return errors.Join(err, syncErr)
}
