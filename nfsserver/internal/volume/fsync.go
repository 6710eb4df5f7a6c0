//go:build linux

package volume

import (
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// fsyncs numbers the fsyncs of one file, which take turns. Callers that arrive
// during one share the next. Taking turns also matters because the kernel
// reports a failure to only one of those that run together.
type fsyncs struct {
	// syncsOwed counts the changes that have not been synced yet, writes that wait for a commit aside.
	syncsOwed               atomic.Int32
	syncsBegun, syncsFailed atomic.Uint64

	syncMu         sync.Mutex
	syncEnded      sync.Cond
	syncsEnded     uint64
	lastFailedSync uint64
	syncErr        error // of lastFailedSync
}

// sync makes durable all that was done to a regular file or a directory before the call.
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
	for f.syncsEnded < wanted {
		if f.syncsBegun.Load() > f.syncsEnded {
			f.syncEnded.Wait()
		} else {
			f.takeTurn(fd)
		}
	}
	if f.lastFailedSync >= wanted {
		return f.syncErr
	}
	return nil
}

// takeTurn makes the next fsync. It lets go of syncMu meanwhile.
func (f *file) takeTurn(fd int) {
	// Until it has ended, the file is no cleaner than it was.
	f.syncsOwed.Add(1)
	f.setDirty(false)
	turn := f.syncsBegun.Add(1)
	f.syncMu.Unlock()
	err := error(unix.EINTR)
	for err == unix.EINTR {
		err = f.volume.pool.kernel.Fsync(fd)
	}
	if err == unix.EINVAL && f.node.dir {
		err = nil // this file system has no way to sync a directory
	}
	f.syncMu.Lock()
	if err != nil {
		f.syncsFailed.Add(1)
		f.lastFailedSync, f.syncErr = turn, err
		f.volume.lostData("sync", err)
	}
	f.syncsOwed.Add(-1)
	f.syncsEnded = turn
	f.syncEnded.Broadcast()
}

// lostData changes the verifier, so that callers send all uncommitted data again.
func (v *Volume) lostData(action string, err error) {
	v.verifier.Add(1)
	v.pool.failureLog.Do(func() {
		v.log.Error("the disk failed; clients will send unsynced data again", "action", action, "error", err)
	})
}
