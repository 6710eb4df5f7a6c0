//go:build linux

package volume

import (
	"bytes"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// Callers see only this namespace, and without its prefix. The others would
	// give them capabilities and ACLs on the server's disk.
	xattrPrefix = "user."
	// maxXattrs bounds the names and values of one file, together.
	maxXattrs = 64 << 10
)

// HasXattrs reports whether the disk keeps extended attributes.
func (v *Volume) HasXattrs() bool { return v.traits.hasXattrs }

// Xattr returns the value of an extended attribute, or ENODATA.
func (c Call) Xattr(ref Ref, name string) (value []byte, err error) {
	err = c.readXattrs(ref, func(path string) error {
		value, err = xattrValue(path, name)
		return err
	})
	return value, err
}

// XattrNames returns the names of a file's extended attributes, in order.
func (c Call) XattrNames(ref Ref) (names []string, err error) {
	err = c.readXattrs(ref, func(path string) error {
		names, err = xattrNames(path)
		return err
	})
	return names, err
}

func (c Call) readXattrs(ref Ref, read func(path string) error) error {
	f, attr, err := c.openAndStat(ref)
	if err != nil {
		return err
	}
	defer f.release()
	if c.caller.granted(&attr)&MayRead == 0 {
		return unix.EACCES
	}
	return read(procPath(f.fd))
}

// SetXattr gives an extended attribute a value. Flags are those of setxattr(2).
// It returns E2BIG if the file has no room for it.
func (c Call) SetXattr(ref Ref, name string, value []byte, flags int) (Change, error) {
	return c.changeXattrs(ref, func(ch *change, path string) error {
		others, old, err := xattrSizes(path, name)
		if err != nil {
			return err
		}
		size := xattrSize(name, len(value))
		if size > old && others+size > ch.volume.traits.roomForXattrs() {
			return unix.E2BIG
		}
		if size > old {
			if err := ch.reserve(roundUp(size - old)); err != nil {
				return err
			}
		}
		before, missing := xattrValue(path, name)
		ch.target.modified, ch.target.attrsOnly = true, missing == nil && bytes.Equal(before, value)
		ch.intendXattr(path, name)
		err = unix.Setxattr(path, xattrPrefix+name, value, flags)
		if err == unix.ENOSPC && !ch.volume.diskIsNearlyFull() {
			return unix.E2BIG // ext4 keeps them all in one block
		}
		return err
	})
}

// RemoveXattr removes an extended attribute, or returns ENODATA.
func (c Call) RemoveXattr(ref Ref, name string) (Change, error) {
	return c.changeXattrs(ref, func(ch *change, path string) error {
		ch.intendXattr(path, name)
		err := unix.Removexattr(path, xattrPrefix+name)
		ch.target.modified = err == nil
		return err
	})
}

func (ch *change) intendXattr(path, name string) {
	if len(name) <= MaxName { // or else the kernel is about to refuse it
		ch.intend(intent{kind: xattrChanges, file: ch.target.ref, name: name, sumBefore: xattrSum(path, name)})
	}
}

// xattrSum tells the values of an attribute apart, and gives 0 if it has none.
func xattrSum(path, name string) uint64 {
	value, err := xattrValue(path, name)
	if err != nil {
		return 0
	}
	return stableHash(value) | 1
}

// changeXattrs applies the rules of xattr(7).
func (c Call) changeXattrs(ref Ref, edit func(ch *change, path string) error) (Change, error) {
	ch, err := c.change(plan{target: Some(ref)}, func(ch *change) error {
		a := &ch.target.Before
		switch {
		case !a.IsRegular() && !a.IsDir(), a.IsDir() && a.Mode&unix.S_ISVTX != 0 && !c.caller.owns(a):
			return unix.EPERM
		case c.caller.granted(a)&MayWrite == 0:
			return unix.EACCES
		}
		return edit(ch, procPath(ch.target.fd))
	})
	return ch.target.Change, err
}

// roomForXattrs bounds a file's attributes. Where the disk does not count their
// space, they get only the one block that every file is charged for.
func (t traits) roomForXattrs() int64 {
	if t.countsXattrs {
		return maxXattrs
	}
	return BlockSize
}

// xattrSize counts a name as the kernel lists it, so that the list stays within what the kernel gives.
func xattrSize(name string, value int) int64 { return int64(len(xattrPrefix) + len(name) + 1 + value) }

// xattrSizes returns the bytes of one attribute, and of all the others.
func xattrSizes(path, one string) (others, that int64, err error) {
	names, err := xattrNames(path)
	for _, name := range names {
		n, _ := unix.Getxattr(path, xattrPrefix+name, nil)
		size := xattrSize(name, max(n, 0))
		if name == one {
			that = size
		} else {
			others += size
		}
	}
	return others, that, err
}

func xattrValue(path, name string) ([]byte, error) {
	return readSized(func(p []byte) (int, error) { return unix.Getxattr(path, xattrPrefix+name, p) })
}

// allXattrs returns nil for a file that has none.
func allXattrs(path string) (map[string][]byte, error) {
	names, err := xattrNames(path)
	if len(names) == 0 {
		return nil, err
	}
	all := map[string][]byte{}
	for _, name := range names {
		value, err := xattrValue(path, name)
		if err != nil {
			return nil, err
		}
		all[name] = slices.Clone(value)
	}
	return all, nil
}

func xattrNames(path string) (names []string, err error) {
	list, err := readSized(func(p []byte) (int, error) { return unix.Listxattr(path, p) })
	for name := range strings.SplitSeq(string(list), "\x00") {
		if name, ours := strings.CutPrefix(name, xattrPrefix); ours {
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
