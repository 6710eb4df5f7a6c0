//go:build linux

package volume

import (
	"strings"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

// stagingName is where a new file gets its owner before it gets its name. The
// namespace lock means that one such name is enough.
const stagingName = ".nestfs-staging"

// reserved reports whether a name is the server's own. It ignores letter case, as the file system may.
func (v *Volume) reserved(dir *node, name string) bool {
	return strings.EqualFold(name, stagingName) || dir == v.index.root && strings.EqualFold(name, v.hidden)
}

// checkNewName checks a name that is about to be given to a file.
func (v *Volume) checkNewName(dir *node, name string) error {
	if inode.IsDot(name) {
		return unix.EEXIST
	}
	if v.reserved(dir, name) {
		return unix.EACCES
	}
	return inode.CheckName(name)
}

// removeStaging removes what a crash left. The caller holds the namespace lock.
func removeStaging(dirFD int) bool {
	return unix.Unlinkat(dirFD, stagingName, 0) == nil || unix.Unlinkat(dirFD, stagingName, unix.AT_REMOVEDIR) == nil
}

// Lookup finds a name in a directory. It returns the directory's attributes too.
func (c Call) Lookup(ref inode.Ref, name string) (inode.Entry, inode.Attr, error) {
	dir, attr, err := c.openAndStat(ref)
	if err != nil {
		return inode.Entry{}, inode.Attr{}, err
	}
	defer dir.release()
	if err := c.caller.checkDir(&attr, MayExec); err != nil {
		return inode.Entry{}, attr, err
	}
	entry, err := c.lookup(dir, name)
	return entry, attr, err
}

func (c Call) lookup(dir *file, name string) (inode.Entry, error) {
	if err := inode.CheckName(name); err != nil {
		return inode.Entry{}, err
	}
	if !inode.IsDot(name) {
		return c.volume.child(dir, name)
	}
	ref := c.volume.dotNode(dir.node, name).ref()
	attr, err := c.Stat(ref)
	return inode.Entry{Ref: ref, Attr: attr}, err
}

// child describes a name in a directory, and makes sure that its Ref is in the index.
func (v *Volume) child(dir *file, name string) (inode.Entry, error) {
	n, st, err := v.observe(dir, name)
	if err != nil {
		return inode.Entry{}, err
	}
	return inode.Entry{Ref: n.ref(), Attr: v.shownAttr(&st)}, nil
}

// dotNode resolves "." and ".." in the index, where the root is its own parent.
func (v *Volume) dotNode(dir *node, name string) *node {
	if parent := v.index.firstLink(dir).parent; name == ".." && parent != nil {
		return parent
	}
	return dir
}

// FindDir returns the directory at a path from the root, following no symlink.
// Mounting is an administrator's act, so no permission is checked.
func (c Call) FindDir(path []string) (inode.Ref, error) {
	ref := inode.Root
	for _, name := range path {
		dir, err := c.open(ref)
		if err != nil {
			return inode.Root, err
		}
		entry, err := c.lookup(dir, name)
		dir.release()
		if err != nil {
			return inode.Root, err
		}
		if !entry.Attr.IsDir() {
			return inode.Root, unix.ENOTDIR
		}
		ref = entry.Ref
	}
	return ref, nil
}
