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
		if n == nil && (walked || !v.scanner.partial.Load()) {
			return nil, unix.ESTALE
		} else if n != nil {
			f, err := v.openNode(n)
			if err == errMoved {
				// One of our own renames may have been half done.
				v.namespace.Lock()
				f, err = v.openByAnyName(n)
				v.namespace.Unlock()
			}
			if err != errMoved {
				return f, err
			} else if walked {
				return nil, unix.EAGAIN
			}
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
	if err == nil && n == v.root && v.rootReplaced(fd) && cached != nil {
		v.pool.retire(n)
		cached.release()
		cached = nil
		v.requestWalk()
	}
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

// rootReplaced reports whether fd, which the volume's path has just led to, is
// another directory than before, as after a restore. It is the root from now on.
func (v *Volume) rootReplaced(fd int) bool {
	st, err := statAt(fd, "")
	return err == nil && v.rootIno.Swap(st.Ino) != st.Ino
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
