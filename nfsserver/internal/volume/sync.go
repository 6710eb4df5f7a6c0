//go:build linux

package volume

import "golang.org/x/sys/unix"

// earlyWriteback is the size from which a write is sent on to the disk at once,
// so that the commit finds little left to do.
const earlyWriteback = 128 << 10

// A syncRule says when a change is on disk.
type syncRule uint8

const (
	// syncIfStrict syncs before the change returns, under Strict only.
	syncIfStrict syncRule = iota
	// syncNow does so under Standard too, with the names that lead to the file.
	syncNow
	// syncAtCommit leaves it to the caller's Commit.
	syncAtCommit
)

// syncs reports whether the change is synced before it returns.
func (ch *change) syncs() bool {
	return ch.sync != syncAtCommit && ch.volume.durability == Strict
}

// makeDurable syncs what the change touched, as far as its rule says. No lock is held.
func (ch *change) makeDurable() error {
	if !ch.syncs() {
		w := ch.written
		if w.length >= earlyWriteback && ch.volume.durability != None {
			// Only a hint. Failures are kept for the next fsync.
			_ = unix.SyncFileRange(int(ch.target.writer.Load()), w.offset, w.length, unix.SYNC_FILE_RANGE_WRITE)
		}
		return nil
	}
	ch.willWait()
	for e := range ch.edits {
		if err := ch.syncEdit(e); err != nil {
			return err
		}
		// Another caller's sync may have met, and used up, this change's failure.
		missed := e.syncsFailed.Load() != e.failedBefore
		switch {
		case missed && e.node.dir:
			return unix.EIO // a change of names cannot be repeated
		case missed && ch.dir.file == nil:
			return unix.EAGAIN
		}
	}
	return nil
}

func (ch *change) syncEdit(e *edit) error {
	attr := &e.Before
	if !attr.Known() {
		attr = &e.After // the target of a Create has no Before
	}
	switch {
	case e.deleted:
		return nil
	case ch.sync == syncNow && (e == &ch.target || e == ch.toDir):
		return ch.syncWithNames(e.file)
	case attr.IsRegular() || attr.IsDir():
		return e.sync()
	case ch.dir.file != nil && ch.volume.traits.syncsChildren:
		// A file that cannot be opened, such as a symlink, goes with its directory.
		return nil
	}
	// No directory's sync will store it, so nothing less will do.
	return ch.syncFileSystem()
}

func (c Call) syncFileSystem() error {
	root, err := c.open(Root)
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

// syncWithNames syncs a file and, the first time, the directories above it.
func (c Call) syncWithNames(f *file) error {
	if err := f.sync(); err != nil || c.volume.traits.orderedLog {
		return err
	}
	return c.syncNames(f.node)
}

func (c Call) syncNames(n *node) error {
	links := c.volume.index.unsyncedLinks(n)
	for _, l := range links {
		dir, err := c.open(l.parent.ref())
		if err == unix.ESTALE {
			continue // that name is gone
		}
		if err != nil {
			return err
		}
		err = c.syncWithNames(dir)
		dir.release()
		if err != nil {
			return err
		}
	}
	c.volume.index.markSynced(n, links)
	return nil
}

// sync makes durable all that was done to a regular file or a directory before
// the call. Callers that arrive during one fsync share the next. Taking turns
// also matters because the kernel reports a failure to only one of them.
func (f *file) sync() error { return f.awaitSync(f.nextSync()) }

// nextSync returns the number of the first fsync that will begin from now on.
func (f *file) nextSync() uint64 { return f.syncsBegun.Load() + 1 }

// awaitSync waits for that fsync, making it if need be. It fails if that one or
// a later one has failed, since a success does not make up for an earlier failure.
func (f *file) awaitSync(wanted uint64) error {
	fd, err := f.forReading()
	if err != nil {
		return err
	}
	f.syncMu.Lock()
	defer f.syncMu.Unlock()
	if f.lastFailedSync >= wanted {
		return f.syncErr
	}
	if f.syncsEnded >= wanted {
		return nil
	}
	f.setDirty(false)
	turn := f.syncsBegun.Add(1)
	err = unix.EINTR
	for err == unix.EINTR {
		err = f.volume.pool.kernel.fsync(fd)
	}
	if err == unix.EINVAL && f.node.dir {
		err = nil // this file system has no way to sync a directory
	}
	if err != nil {
		f.syncsFailed.Add(1)
		f.lastFailedSync, f.syncErr = turn, err
		f.volume.lostData("sync", err)
	}
	f.syncsEnded = turn
	return err
}

// lostData changes the verifier, so that callers send all uncommitted data again.
func (v *Volume) lostData(action string, err error) {
	v.verifier.Add(1)
	v.pool.failureLog.Do(func() {
		v.log.Error("the disk failed; clients will send unsynced data again", "action", action, "error", err)
	})
}
