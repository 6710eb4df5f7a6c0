//go:build linux

package disk

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

const (
	// XattrPrefix is the only namespace that callers see, and they see it bare. The others would
	// give them capabilities and ACLs on the server's disk.
	XattrPrefix = "user."
	// maxXattrs bounds the names and values of one file, together.
	maxXattrs = 64 << 10
)

// RoomForXattrs bounds a file's attributes. Where the disk does not count their
// space, they get only the one block that every file is charged for.
func (t Traits) RoomForXattrs() int64 {
	if t.countsXattrs {
		return maxXattrs
	}
	return inode.BlockSize
}

// XattrSize counts a name as the kernel lists it, so that the list stays within what the kernel gives.
func XattrSize(name string, value int) int64 { return int64(len(XattrPrefix) + len(name) + 1 + value) }

// XattrSizes returns the bytes of one attribute, and of all the others.
func XattrSizes(path, one string) (others, that int64, err error) {
	names, err := XattrNames(path)
	for _, name := range names {
		n, _ := unix.Getxattr(path, XattrPrefix+name, nil)
		size := XattrSize(name, max(n, 0))
		if name == one {
			that = size
		} else {
			others += size
		}
	}
	return others, that, err
}

// XattrValue returns the value of an attribute, or ENODATA.
func XattrValue(path, name string) ([]byte, error) {
	return readSized(func(p []byte) (int, error) { return unix.Getxattr(path, XattrPrefix+name, p) })
}

// XattrSum tells the values of an attribute apart, and gives 0 if it has none.
func XattrSum(path, name string) uint64 {
	value, err := XattrValue(path, name)
	if err != nil {
		return 0
	}
	return StableHash(value) | 1
}

// AllXattrs returns nil for a file that has none.
func AllXattrs(path string) (map[string][]byte, error) {
	names, err := XattrNames(path)
	if len(names) == 0 {
		return nil, err
	}
	all := map[string][]byte{}
	for _, name := range names {
		value, err := XattrValue(path, name)
		if err != nil {
			return nil, err
		}
		all[name] = slices.Clone(value)
	}
	return all, nil
}

// XattrNames returns the names of a file's attributes, in order.
func XattrNames(path string) (names []string, err error) {
	list, err := readSized(func(p []byte) (int, error) { return unix.Listxattr(path, p) })
	for name := range strings.SplitSeq(string(list), "\x00") {
		if name, ours := strings.CutPrefix(name, XattrPrefix); ours {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, err
}

// readSized makes a call that needs a buffer of unknown size. The kernel gives no more than maxXattrs.
func readSized(read func([]byte) (int, error)) ([]byte, error) {
	buf := make([]byte, 256)
	n, err := read(buf)
	if err == unix.ERANGE {
		buf = make([]byte, maxXattrs)
		n, err = read(buf)
	}
	return buf[:max(n, 0)], err
}
