//go:build linux

package capture

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

// maxSpare is the most that a copy leaves free for the disk's other users.
const maxSpare = 256 << 20

// errNoRoom reports a copy that was stopped before it could fill the disk.
var errNoRoom = errors.New("the copy would fill the server's disk; free some space, or give the server a larger one")

// A scratch directory holds a copy's files until they get their names, and the
// removed files that it has yet to reach.
type scratch struct {
	path  string
	fd    int
	spare int64 // 0 if the disk does not say how much is free
}

func copyName(ref inode.Ref) string { return fmt.Sprintf("%x-%x", ref.Ino, ref.Gen) }

func keptName(ref inode.Ref) string { return "kept-" + copyName(ref) }

func newScratch(path string) (*scratch, error) {
	if err := os.Mkdir(path, 0o700); err != nil {
		return nil, err
	}
	fd, err := disk.OpenDir(path)
	if err != nil {
		return nil, errors.Join(err, os.Remove(path))
	}
	return &scratch{path: path, fd: fd, spare: min(maxSpare, disk.FreeBytes(fd)/2)}, nil
}

func (s *scratch) remove() error { return errors.Join(unix.Close(s.fd), os.RemoveAll(s.path)) }

func (s *scratch) checkRoom(bytes int64) error {
	if s.spare > 0 && disk.FreeBytes(s.fd)-bytes < s.spare {
		return errNoRoom
	}
	return nil
}

// openCopy opens the copy of a regular file, which it makes if need be.
func (s *scratch) openCopy(ref inode.Ref) (int, error) {
	return unix.Openat(s.fd, copyName(ref), unix.O_WRONLY|unix.O_CREAT|unix.O_CLOEXEC, 0o600)
}

// copyData copies a range, if the disk has room for it.
func (s *scratch) copyData(from, to int, r disk.Span) error {
	if r.Length == 0 {
		return nil
	}
	if err := s.checkRoom(r.Length); err != nil {
		return err
	}
	return disk.CopyRange(from, to, r)
}
