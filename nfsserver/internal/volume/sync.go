//go:build linux

package volume

import "golang.org/x/sys/unix"

// sync makes durable all that was done to a regular file or a directory before
// the call. Callers that arrive during one fsync share the next. Taking turns
// also matters because the kernel reports a failure to only one of them.
func (f *file) sync() error {
	wanted := f.begun.Load() + 1
	fd, err := f.forReading()
	if err != nil {
		return err
	}
	f.syncMu.Lock()
	defer f.syncMu.Unlock()
	if f.synced >= wanted {
		return f.syncErr
	}
	f.dirty.Store(false)
	turn := f.begun.Add(1)
	for err = unix.EINTR; err == unix.EINTR; {
		err = unix.Fsync(fd)
	}
	if err == unix.EINVAL && f.node.dir {
		err = nil // this file system has no way to sync a directory
	}
	if err != nil {
		f.volume.lostData("sync", err)
	}
	f.synced, f.syncErr = turn, err
	return err
}

// lostData changes the verifier, so that callers send all uncommitted data again.
func (v *Volume) lostData(action string, err error) {
	v.verifier.Add(1)
	v.pool.complaints.Do(func() {
		v.log.Error("the disk failed; clients will send unsynced data again", "action", action, "error", err)
	})
}

// syncWithNames syncs a file and, the first time, the directories above it.
func (v *Volume) syncWithNames(f *file) error {
	if v.durability == None {
		return nil
	}
	if err := f.sync(); err != nil || v.traits.orderedLog {
		return err
	}
	return v.syncNames(f.node)
}

func (v *Volume) syncNames(n *node) error {
	v.mu.Lock()
	var links []link
	if !n.durable {
		links = v.index.links(n)
	}
	v.mu.Unlock()
	for _, l := range links {
		dir, err := v.acquire(l.parent.ref())
		if err == unix.ESTALE {
			continue // that name is gone
		} else if err != nil {
			return err
		}
		err = dir.sync()
		dir.release()
		if err == nil {
			err = v.syncNames(l.parent)
		}
		if err != nil {
			return err
		}
	}
	if links != nil {
		v.mu.Lock()
		n.durable = n.link == links[0] && len(v.index.aliases[n]) == len(links)-1
		v.mu.Unlock()
	}
	return nil
}

// syncIfStrict syncs the files that a change has touched.
func (v *Volume) syncIfStrict(files ...*file) error {
	if v.durability != Strict {
		return nil
	}
	for _, f := range files {
		if err := v.syncAny(f); err != nil {
			return err
		}
	}
	return nil
}

// syncAny syncs a file of any type. One that cannot be opened, such as a
// symlink, is synced by way of its directory.
func (v *Volume) syncAny(f *file) error {
	st, err := f.stat()
	if err == unix.ESTALE {
		return nil
	} else if err != nil {
		return err
	} else if st.isRegular() || st.IsDir() {
		return f.sync()
	}
	v.mu.Lock()
	f.node.durable = false
	v.mu.Unlock()
	return v.syncNames(f.node)
}

// syncAttrsIfStrict syncs a change that no directory had a part in. For a file
// that cannot be opened, nothing less than its whole file system will do.
func (v *Volume) syncAttrsIfStrict(f *file, a *Attr) error {
	if v.durability != Strict || a.isRegular() || a.IsDir() {
		return v.syncIfStrict(f)
	}
	root, err := v.acquire(Root)
	if err != nil {
		return err
	}
	defer root.release()
	fd, err := root.forReading()
	if err != nil {
		return err
	}
	return unix.Syncfs(fd)
}

// prepareSync gets the descriptors for syncing some directories before they
// change, since a caller who is told to try again must find nothing done.
func (v *Volume) prepareSync(dirs ...*file) error {
	for _, dir := range dirs {
		if v.durability != None && dir.node.dir {
			if _, err := dir.forReading(); err == unix.EAGAIN {
				return err
			}
		}
	}
	return nil
}
