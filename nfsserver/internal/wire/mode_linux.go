package wire

import (
	"slices"

	"golang.org/x/sys/unix"
)

var formatByType = [...]uint32{
	TypeRegular:   unix.S_IFREG,
	TypeDirectory: unix.S_IFDIR,
	TypeBlock:     unix.S_IFBLK,
	TypeCharacter: unix.S_IFCHR,
	TypeLink:      unix.S_IFLNK,
	TypeSocket:    unix.S_IFSOCK,
	TypeFIFO:      unix.S_IFIFO,
}

// FileType returns the type of a file that has this st_mode.
func FileType(mode uint32) uint32 {
	return uint32(max(0, slices.Index(formatByType[:], mode&unix.S_IFMT)))
}

// Format returns the bits of st_mode for a type, or 0 if there are none.
func Format(fileType uint32) uint32 {
	if fileType > TypeFIFO {
		return 0
	}
	return formatByType[fileType]
}

// The bits of ACCESS (RFC 1813 section 3.3.4).
const (
	accessRead = 1 << iota
	accessLookup
	accessModify
	accessExtend
	accessDelete
	accessExecute
)

// AccessBits returns the bits of ACCESS that some permissions grant, as access(2) numbers them.
func AccessBits(perm uint32, isDir bool) (granted uint32) {
	grant := func(bits, needed uint32) {
		if perm&needed == needed {
			granted |= bits
		}
	}
	grant(accessRead, unix.R_OK)
	if isDir {
		grant(accessLookup, unix.X_OK)
		grant(accessModify|accessExtend|accessDelete, unix.W_OK|unix.X_OK)
	} else {
		grant(accessExecute, unix.X_OK)
		grant(accessModify|accessExtend, unix.W_OK)
	}
	return granted
}
