//go:build linux

package export

import (
	"encoding/binary"
	"errors"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

// A handle is a format byte, an ID, an inode number and a generation. Clients
// keep handles across our releases, so format 1 must always be understood.
const (
	handleFormat = 1
	// HandleSize is the length of our handles.
	HandleSize = 1 + len(ID{}) + 8 + 4
)

// ErrBadHandle reports bytes that cannot be a handle.
var ErrBadHandle = errors.New("not a file handle")

// An ID is the unguessable part of an export's handles.
type ID [16]byte

// Handle returns the handle of one of the export's files.
func (e *Export) Handle(ref inode.Ref) [HandleSize]byte { return HandleOf(e.ID, ref) }

// HandleOf undoes Parse.
func HandleOf(id ID, ref inode.Ref) (h [HandleSize]byte) {
	h[0] = handleFormat
	copy(h[1:], id[:])
	binary.BigEndian.PutUint64(h[17:], ref.Ino)
	binary.BigEndian.PutUint32(h[25:], ref.Gen)
	return h
}

// Parse takes a handle apart. One that a client may rightly have been given is
// merely stale, which makes the client look the name up again.
func Parse(h []byte) (ID, inode.Ref, error) {
	switch {
	case len(h) == len(AncestorHandle{}) && h[0] == ancestorFormat, isGaneshas(h):
		return ID{}, inode.Root, unix.ESTALE
	case len(h) != HandleSize || h[0] != handleFormat:
		return ID{}, inode.Root, ErrBadHandle
	}
	return ID(h[1:]), inode.Ref{Ino: binary.BigEndian.Uint64(h[17:]), Gen: binary.BigEndian.Uint32(h[25:])}, nil
}

// isGaneshas reports whether a handle has the form of NFS-Ganesha's, which we may have
// replaced: a version, flags, an export's id, a length, so many bytes, and perhaps padding.
func isGaneshas(h []byte) bool {
	const version, header = 0x43, 5
	if len(h) < header || h[0] != version {
		return false
	}
	padding := len(h) - header - int(h[header-1])
	return padding >= 0 && padding < 4
}
