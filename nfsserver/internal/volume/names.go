//go:build linux

package volume

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// MaxName is the longest name, in bytes.
const MaxName = 255

// stagingName is where a new file gets its owner before it gets its name. The
// namespace lock means that one such name is enough.
const stagingName = ".nestfs-staging"

func checkName(name string) error {
	if len(name) > MaxName {
		return unix.ENAMETOOLONG
	} else if name == "" || strings.IndexByte(name, '/') >= 0 || strings.IndexByte(name, 0) >= 0 {
		return unix.EACCES
	}
	return nil
}

func isDot(name string) bool { return name == "." || name == ".." }

// reserved ignores letter case, as the directory below us may.
func (v *Volume) reserved(dir *node, name string) bool {
	return strings.EqualFold(name, stagingName) || dir == v.root && strings.EqualFold(name, v.hidden)
}

// checkNewName checks a name that is about to be given to a file.
func (v *Volume) checkNewName(dir *node, name string) error {
	if isDot(name) {
		return unix.EEXIST
	} else if v.reserved(dir, name) {
		return unix.EACCES
	}
	return checkName(name)
}

// removeStaging removes what a crash left. The caller holds the namespace lock.
func removeStaging(dirFD int) bool {
	return unix.Unlinkat(dirFD, stagingName, 0) == nil || unix.Unlinkat(dirFD, stagingName, unix.AT_REMOVEDIR) == nil
}

// Lookup finds a name in a directory. It returns the directory's attributes too.
func (v *Volume) Lookup(cred Cred, ref Ref, name string) (Entry, Attr, error) {
	dir, st, err := v.acquireStat(ref)
	if err != nil {
		return Entry{}, Attr{}, err
	}
	defer dir.release()
	var entry Entry
	if err = v.caller(cred).checkDir(&st.Attr, MayExec); err == nil {
		entry, err = v.lookup(dir, name)
	}
	return entry, v.public(&st), err
}

func (v *Volume) lookup(dir *file, name string) (Entry, error) {
	if err := checkName(name); err != nil {
		return Entry{}, err
	}
	if !isDot(name) {
		if err := v.awaitIndex(); err != nil {
			return Entry{}, err
		}
		return v.child(dir, name)
	}
	ref := v.dotNode(dir.node, name).ref()
	attr, err := v.Stat(ref)
	return Entry{ref, attr}, err
}

// dotNode resolves "." and ".." in the index, where the root is its own parent.
func (v *Volume) dotNode(dir *node, name string) *node {
	v.mu.Lock()
	defer v.mu.Unlock()
	if name == ".." && dir.parent != nil {
		return dir.parent
	}
	return dir
}

// FindDir returns the directory at a path from the root, following no symlink.
// Mounting is an administrator's act, so no permission is checked.
func (v *Volume) FindDir(path []string) (Ref, error) {
	ref := Root
	for _, name := range path {
		dir, err := v.acquire(ref)
		if err != nil {
			return Root, err
		}
		entry, err := v.lookup(dir, name)
		dir.release()
		if err != nil {
			return Root, err
		} else if !entry.Attr.IsDir() {
			return Root, unix.ENOTDIR
		}
		ref = entry.Ref
	}
	return ref, nil
}

// An edit is a directory that a method is changing under the namespace lock.
type edit struct {
	dir    *file
	before stat
	Change
	added, removed string
}

// openDir acquires a directory for an edit.
func (v *Volume) openDir(ref Ref) (*file, error) {
	if err := v.awaitIndex(); err != nil {
		return nil, err
	}
	dir, err := v.acquire(ref)
	if err == nil && v.durability == Strict {
		if err = v.prepareSync(dir); err != nil {
			dir.release()
		}
	}
	return dir, err
}

// begin checks that c may change the directory.
func (e *edit) begin(c caller, dir *file) (err error) {
	e.dir = dir
	if e.before, err = dir.stat(); err != nil {
		return err
	}
	e.Before = dir.volume.public(&e.before)
	e.After = e.Before
	return c.checkDir(&e.before.Attr, MayWrite|MayExec)
}

// end notes that the directory has changed.
func (e *edit) end() {
	v := e.dir.volume
	e.After = e.dir.attr()
	v.changes.touch(e.before.Ino)
	v.pool.listings.update(e)
}

// Path returns a path from the root to a file, or "" if the index has none.
func (v *Volume) Path(ref Ref) string {
	v.mu.Lock()
	defer v.mu.Unlock()
	var names []string
	for n := v.index.find(ref); n != v.root; n = n.parent {
		if n == nil {
			return ""
		}
		names = append(names, n.name)
	}
	slices.Reverse(names)
	return strings.Join(names, "/")
}
