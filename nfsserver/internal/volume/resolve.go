//go:build linux

package volume

import (
	"errors"

	"golang.org/x/sys/unix"
)

// errMoved says that the index's name for a node leads elsewhere or nowhere.
var errMoved = errors.New("the index is out of date")

// acquire opens the file that ref names. The caller releases it.
func (v *Volume) acquire(ref Ref) (*file, error) {
	if ref == Root {
		return v.openNode(v.root)
	}
	if err := v.awaitIndex(); err != nil {
		return nil, err
	}
	for walked := false; ; walked = true {
		v.mu.Lock()
		n := v.index.find(ref)
		v.mu.Unlock()
		if n == nil {
			return nil, unix.ESTALE
		}
		f, err := v.openNode(n)
		if err == errMoved {
			// One of our own renames may have been half done.
			v.namespace.Lock()
			f, err = v.openByAnyName(n)
			v.namespace.Unlock()
		}
		if err != errMoved {
			return f, err
		}
		if walked {
			return nil, unix.EAGAIN
		}
		if err := v.awaitWalk(v.requestWalk()); err != nil {
			return nil, err
		}
	}
}

// acquireStat is acquire, with the file's attributes.
func (v *Volume) acquireStat(ref Ref) (*file, stat, error) {
	f, err := v.acquire(ref)
	if err != nil {
		return nil, stat{}, err
	}
	st, err := f.stat()
	if err != nil {
		f.release()
		return nil, stat{}, err
	}
	return f, st, nil
}

// openNode opens n by its first name. A cached descriptor is trusted for one
// epoch, and then only if the name still leads to it.
func (v *Volume) openNode(n *node) (*file, error) {
	epoch := v.pool.epoch.Load()
	cached := v.pool.lookup(n)
	if cached != nil && cached.checked.Load() == epoch {
		return cached, nil
	}
	fd, err := v.openByName(n)
	if cached == nil {
		if err != nil {
			return nil, err
		}
		return v.pool.insert(v, n, fd, false), nil
	}
	if err != nil {
		_, _ = cached.stat() // forgets a file that was deleted, which spares a walk
		cached.release()
		return nil, err
	}
	unix.Close(fd)
	cached.checked.Store(epoch)
	return cached, nil
}

func (v *Volume) openByName(n *node) (int, error) {
	if n == v.root {
		fd, err := unix.Open(v.dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err == unix.ENOENT {
			err = unix.ESTALE
		}
		return fd, v.pool.shed(err)
	}
	v.mu.Lock()
	l := n.link
	v.mu.Unlock()
	if l.parent == nil {
		return -1, errMoved
	}
	dir, err := v.openNode(l.parent)
	if err != nil {
		return -1, err
	}
	defer dir.release()
	fd, err := unix.Openat(dir.fd, l.name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err == unix.ENOENT || err == unix.ENOTDIR {
		return -1, errMoved
	} else if err != nil {
		return -1, v.pool.shed(err)
	}
	if err := v.confirm(fd, n); err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// confirm checks that fd is the file that n stands for.
func (v *Volume) confirm(fd int, n *node) error {
	st, err := statAt(fd, "")
	if err != nil {
		return err
	}
	gen, err := v.generation(fd, "", &st)
	if err == nil && (st.Ino != n.ino || gen != n.gen || v.foreign(&st)) {
		return errMoved
	}
	return err
}

// openByAnyName tries each of n's names, and forgets all but the last of those
// that fail. The caller holds the namespace lock.
func (v *Volume) openByAnyName(n *node) (*file, error) {
	for {
		f, err := v.openNode(n)
		if err != errMoved {
			return f, err
		}
		v.mu.Lock()
		held, more := v.index.holds(n), len(v.index.aliases[n]) > 0
		if more {
			v.index.removeLink(n, n.link)
		}
		v.mu.Unlock()
		if !held {
			return nil, unix.ESTALE
		} else if !more {
			return nil, errMoved
		}
	}
}

// child describes a name in a directory, and makes sure that its Ref is in the index.
func (v *Volume) child(dir *file, name string) (Entry, error) {
	st, err := v.statChild(dir, name)
	if err != nil {
		return Entry{}, err
	}
	v.mu.Lock()
	n := v.index.byIno[st.Ino]
	known := n != nil && n.birth == uint8(st.birthHash()) && v.index.hasLink(n, link{dir.node, name})
	v.mu.Unlock()
	if !known {
		v.namespace.Lock()
		defer v.namespace.Unlock()
		if n, st, err = v.observe(dir, name); err != nil {
			return Entry{}, err
		}
	}
	return Entry{n.ref(), v.public(&st)}, nil
}

// observe brings the index into line with what a name leads to. The caller
// holds the namespace lock.
func (v *Volume) observe(dir *file, name string) (*node, stat, error) {
	st, err := v.statChild(dir, name)
	if err != nil {
		return nil, st, err
	}
	gen, err := v.generation(dir.fd, name, &st)
	if err != nil {
		return nil, st, err
	}
	n, err := v.record(link{dir.node, name}, &st, gen)
	return n, st, err
}

func (v *Volume) record(l link, st *stat, gen uint32) (*node, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	n := v.index.byIno[st.Ino]
	if n != nil && (n.gen != gen || n.dir != st.IsDir() || n.birth != uint8(st.birthHash()) && v.source == FromMemory) {
		v.forgetLocked(n)
		n = nil
	}
	if n == nil {
		n = &node{ino: st.Ino, gen: gen, dir: st.IsDir()}
		v.index.insert(n)
	} else if n.dir && l.parent.within(n) {
		// Directories were swapped behind our back. A walk starts from the top.
		v.requestWalk()
		return nil, unix.EAGAIN
	}
	v.index.addLink(n, l, n.dir || st.Nlink == 1)
	n.birth, n.seen = uint8(st.birthHash()), true
	// A file that is being written may have grown since st was taken.
	if n.charge == 0 || !v.pool.writing(n) {
		v.space.recharge(n, v.charge(&st.Attr))
	}
	return n, nil
}

// forget drops a file that no longer exists.
func (v *Volume) forget(n *node) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.forgetLocked(n)
}

func (v *Volume) forgetLocked(n *node) {
	if v.index.holds(n) {
		v.index.remove(n)
		v.space.recharge(n, 0)
		n.link = link{}
	}
	v.pool.retire(n)
}
