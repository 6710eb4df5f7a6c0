//go:build linux

package volume

import (
	"time"

	"golang.org/x/sys/unix"
)

// birthTick is longer than the clock tick to which older kernels round a time of birth.
const birthTick = 20 * time.Millisecond

// Remove removes a name: a directory's if isDir is set, and otherwise any other.
func (v *Volume) Remove(cred Cred, ref Ref, name string, isDir bool) (Change, error) {
	dir, err := v.openDir(ref)
	if err != nil {
		return Change{}, err
	}
	defer dir.release()
	var e edit
	var gone victim
	v.namespace.Lock()
	err = v.remove(v.caller(cred), &e, &gone, dir, name, isDir)
	v.namespace.Unlock()
	gone.release()
	if err == nil {
		err = v.syncIfStrict(dir)
	}
	return e.Change, err
}

func (v *Volume) remove(c caller, e *edit, gone *victim, dir *file, name string, isDir bool) error {
	if err := e.begin(c, dir); err != nil {
		return err
	}
	if err := gone.find(c, e, name); err != nil {
		return err
	}
	flags := 0
	if isDir {
		flags = unix.AT_REMOVEDIR
	}
	if err := gone.replace(func() error { return unix.Unlinkat(dir.fd, name, flags) }); err != nil {
		return err
	}
	e.removed = name
	e.end()
	return nil
}

// A victim is a file that is about to lose a name. It is held open, so that
// the slow part of deleting it comes after the namespace lock is released.
type victim struct {
	file *file
	link link
	stat stat
}

// inspect checks that c may take a name out of a directory.
func (v *Volume) inspect(c caller, e *edit, name string) (*node, stat, error) {
	if isDot(name) {
		return nil, stat{}, unix.EINVAL
	} else if err := checkName(name); err != nil {
		return nil, stat{}, err
	}
	n, st, err := v.observe(e.dir, name)
	if err == nil {
		err = c.checkSticky(&e.before.Attr, &st.Attr)
	}
	return n, st, err
}

func (x *victim) find(c caller, e *edit, name string) error {
	v := e.dir.volume
	n, st, err := v.inspect(c, e, name)
	if err != nil {
		return err
	}
	x.link, x.stat = link{e.dir.node, name}, st
	if x.file = v.pool.lookup(n); x.file != nil {
		return nil
	}
	fd, err := unix.Openat(e.dir.fd, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return v.pool.shed(err)
	}
	x.file = v.pool.insert(v, n, fd, false)
	return nil
}

// replace runs the system call that takes the victim's name, and updates the index.
func (x *victim) replace(call func() error) error {
	err := call()
	if x.file == nil {
		return err
	}
	if err == unix.ENOTEMPTY && removeStaging(x.file.fd) {
		err = call()
	}
	if err == unix.EEXIST {
		return unix.ENOTEMPTY
	} else if err != nil {
		return err
	}
	v, n := x.file.volume, x.file.node
	v.mu.Lock()
	if n.dir || x.stat.Nlink <= 1 {
		v.forgetLocked(n)
	} else if v.index.removeLink(n, x.link); n.parent == nil {
		v.requestWalk() // its other names may be outside the volume
	}
	v.mu.Unlock()
	v.changes.touch(n.ino)
	return nil
}

func (x *victim) release() {
	if x.file == nil {
		return
	}
	// Keep a young file's inode number from a successor with the same birth.
	if x.file.volume.source == FromBirth {
		age := time.Since(time.Unix(x.stat.birth.Sec, int64(x.stat.birth.Nsec)))
		if age.Abs() < birthTick {
			time.AfterFunc(birthTick, x.file.release)
			return
		}
	}
	// Whoever deletes a large file may be waiting for its space.
	if x.stat.Used > 1<<20 || x.stat.Used == 0 {
		x.file.release()
	} else {
		x.file.releaseInBackground()
	}
}

// Rename moves a name, replacing what the new one led to.
func (v *Volume) Rename(cred Cred, fromRef Ref, fromName string, toRef Ref, toName string) (from, to Change, err error) {
	fromDir, err := v.openDir(fromRef)
	if err != nil {
		return from, to, err
	}
	defer fromDir.release()
	toDir, err := v.openDir(toRef)
	if err != nil {
		return from, to, err
	}
	defer toDir.release()
	if err := v.prepareSync(fromDir, toDir); err != nil {
		return from, to, err
	}

	c := v.caller(cred)
	var src, dst edit
	var gone victim
	v.namespace.Lock()
	if err = src.begin(c, fromDir); err == nil {
		err = dst.begin(c, toDir)
	}
	if err == nil {
		err = v.rename(c, &src, fromName, &dst, toName, &gone)
	}
	v.namespace.Unlock()
	gone.release()
	if err == nil {
		err = v.syncWithNames(toDir)
	}
	if err == nil && fromDir != toDir && v.durability != None {
		err = fromDir.sync()
	}
	return src.Change, dst.Change, err
}

func (v *Volume) rename(c caller, src *edit, fromName string, dst *edit, toName string, gone *victim) error {
	n, st, err := v.inspect(c, src, fromName)
	if err != nil {
		return err
	}
	if v.reserved(dst.dir.node, toName) {
		return unix.EACCES
	}
	if err := gone.find(c, dst, toName); err != nil && err != unix.ENOENT {
		return err
	}
	if gone.file != nil && gone.file.node == n {
		return nil // POSIX: two names of one file both stay
	}
	if n.dir && src.dir.node != dst.dir.node && c.granted(&st.Attr)&MayWrite == 0 {
		return unix.EACCES // its ".." would change
	}
	if err := gone.replace(func() error { return unix.Renameat(src.dir.fd, fromName, dst.dir.fd, toName) }); err != nil {
		return err
	}
	v.mu.Lock()
	// An index that is out of date must not be bent into a loop. A walk mends it.
	if v.index.holds(n) && !dst.dir.node.within(n) {
		v.index.removeLink(n, link{src.dir.node, fromName})
		v.index.addLink(n, link{dst.dir.node, toName}, false)
	}
	v.mu.Unlock()
	v.changes.touch(n.ino)
	src.removed, dst.added = fromName, toName
	if src.dir.node == dst.dir.node {
		dst.removed = fromName
		dst.end()
		src.Change = dst.Change
		return nil
	}
	src.end()
	dst.end()
	return nil
}
