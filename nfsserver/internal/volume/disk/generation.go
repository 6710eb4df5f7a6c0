//go:build linux

package disk

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

// A Source is a way to tell a file from an earlier one with its inode number,
// which ext4 reuses at once. Changing it makes every Ref stale, so callers
// record it. The values are stored, and so is all that Hash computes.
type Source string

// The sources, best first.
const (
	// FromHandle hashes the kernel's file handle. Making one needs no privilege.
	FromHandle Source = "handle"
	// FromFID does the same where handles can be made but not opened, as on overlayfs.
	FromFID Source = "fid"
	// FromBirth hashes the time of birth.
	FromBirth Source = "birth"
	// FromMemory numbers files as they are seen, so Refs end with the process.
	FromMemory Source = "memory"
)

const (
	atHandleFID   = 0x200
	maxHandleSize = 128
)

// Probe finds out what a directory's file system offers. The source is the wanted one if that works, or else the best.
func Probe(dir string, wanted Source) (Traits, Source, error) {
	fd, err := OpenDir(dir)
	if err != nil {
		return Traits{}, "", fmt.Errorf("open %s: %w", dir, err)
	}
	defer unix.Close(fd)
	st, err := StatAt(fd, "")
	if err != nil {
		return Traits{}, "", fmt.Errorf("stat %s: %w", dir, err)
	}
	t := traitsOf(fd)
	if wanted.works(fd, &st) {
		return t, wanted, nil
	}
	return t, bestSource(fd, &st, t), nil
}

func (s Source) works(fd int, st *Stat) bool {
	switch s {
	case FromHandle, FromFID:
		_, err := s.hashHandle(fd, "")
		return err == nil
	case FromBirth:
		return st.Birth != inode.Time{}
	}
	return false
}

func bestSource(fd int, st *Stat, t Traits) Source {
	for _, s := range []Source{FromHandle, FromFID, FromBirth} {
		if (s == FromBirth || !t.unstableHandles) && s.works(fd, st) {
			return s
		}
	}
	return FromMemory
}

func (s Source) hashHandle(fd int, name string) (uint64, error) {
	flags := unix.AT_EMPTY_PATH
	if s == FromFID {
		flags |= atHandleFID
	}
	handle := struct {
		size, kind uint32
		bytes      [maxHandleSize]byte
	}{size: maxHandleSize}
	var buf cName
	var mountID int32
	_, _, errno := unix.Syscall6(unix.SYS_NAME_TO_HANDLE_AT, uintptr(fd), uintptr(buf.set(name)),
		uintptr(unsafe.Pointer(&handle)), uintptr(unsafe.Pointer(&mountID)), uintptr(flags), 0)
	if errno != 0 {
		return 0, errno
	}
	return StableHash(handle.bytes[:handle.size]), nil
}

// Hash tells the file that st describes from others that have had its inode
// number. FromMemory knows nothing of the kind, and gives 0.
func (s Source) Hash(fd int, name string, st *Stat) (uint32, error) {
	switch s {
	case FromHandle, FromFID:
		hash, err := s.hashHandle(fd, name)
		return uint32(hash), err
	case FromBirth:
		return st.birthHash(), nil
	}
	return 0, nil
}

// BirthHint tells most files from an earlier one with their inode number.
func (st *Stat) BirthHint() uint8 { return uint8(st.birthHash()) }

func (st *Stat) birthHash() uint32 {
	return uint32(mix(uint64(st.Birth.Sec)*1e9 + uint64(st.Birth.Nsec)))
}

// StableHash is FNV-1a, then mixed. Clients hold its results across releases,
// in handles and directory cookies, so it must never change.
func StableHash[T string | []byte](data T) uint64 {
	h := uint64(14695981039346656037)
	for i := range len(data) {
		h = (h ^ uint64(data[i])) * 1099511628211
	}
	return mix(h)
}

func mix(h uint64) uint64 {
	h = (h ^ h>>33) * 0xff51afd7ed558ccd
	h = (h ^ h>>33) * 0xc4ceb9fe1a85ec53
	return h ^ h>>33
}
