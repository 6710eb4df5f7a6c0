//go:build linux

package disk

import (
	"bytes"
	"encoding/binary"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

// SlowCalls are the system calls that no volume-wide lock may be held across.
// Tests stall them to prove it.
type SlowCalls struct {
	Fsync    func(fd int) error
	Syncfs   func(fd int) error
	Getdents func(fd int, buf []byte) (int, error)
}

// An Entry is what reading a directory tells of one name.
type Entry struct {
	// Ino is only a hint, since on overlayfs it can differ from the file's own.
	Ino      uint64
	MayBeDir bool
	Name     []byte // valid only during the visit
}

// The kernel keeps changes out of a directory while it fills one such buffer.
var direntBuffers = sync.Pool{New: func() any { return new([16 << 10]byte) }}

// ReadEntries passes the names in an open directory to visit, but for "." and "..".
func (k *SlowCalls) ReadEntries(fd int, visit func(Entry) error) error {
	buf := direntBuffers.Get().(*[16 << 10]byte)
	defer direntBuffers.Put(buf)
	for {
		n, err := k.Getdents(fd, buf[:])
		if err == unix.EINTR {
			continue
		}
		if err != nil || n == 0 {
			return err
		}
		if err := visitDirents(buf[:n], visit); err != nil {
			return err
		}
	}
}

// visitDirents takes apart what the kernel wrote: a struct linux_dirent64 for each name.
func visitDirents(buf []byte, visit func(Entry) error) error {
	const lengthAt, typeAt, nameAt = 16, 18, 19
	for len(buf) > 0 {
		record := buf[:binary.NativeEndian.Uint16(buf[lengthAt:])]
		buf = buf[len(record):]
		name, _, _ := bytes.Cut(record[nameAt:], []byte{0})
		if inode.IsDot(string(name)) {
			continue
		}
		mayBeDir := record[typeAt] == unix.DT_DIR || record[typeAt] == unix.DT_UNKNOWN
		if err := visit(Entry{binary.NativeEndian.Uint64(record), mayBeDir, name}); err != nil {
			return err
		}
	}
	return nil
}
