//go:build linux

package fusefs

import "time"

// When a file turns out to be stale, the kernel walks its path again, but only once. If a program on this
// mount keeps replacing the file, the second walk could be overtaken too. So what that finds counts as open.

// retryWithin is how long a thread's lookups are taken for such a second walk.
const retryWithin = 250 * time.Millisecond

// A retry is a thread's second walk.
type retry struct {
	// keeper is a handle that the kernel does not have, on the last file that the thread has found.
	keeper *handle
}

func (r *request) noteStale() {
	fs, thread, next := r.fs, r.caller.Pid, &retry{}
	fs.mu.Lock()
	defer fs.mu.Unlock()
	fs.endRetry(thread)
	fs.retries[thread] = next
	time.AfterFunc(retryWithin, func() {
		fs.mu.Lock()
		defer fs.mu.Unlock()
		if fs.retries[thread] == next {
			fs.endRetry(thread)
		}
	})
}

// endRetry is called with mu held.
func (fs *fileSystem) endRetry(thread uint32) {
	if old := fs.retries[thread]; old != nil && old.keeper != nil {
		fs.discard(old.keeper)
	}
	delete(fs.retries, thread)
}

// keepForRetry follows a lookup. It reports false if this mount may have removed the file before it was kept.
func (r *request) keepForRetry(dir, found *node, askedAt instant) (isSafe bool) {
	fs := r.fs
	var current *retry
	fs.locked(func() {
		if !found.isDir() {
			current = fs.retries[r.caller.Pid]
		}
	})
	if current == nil {
		return true
	}
	keeper, err := r.addHandle(found, r.user(), 0)
	if err != nil {
		return true // its caller is dying
	}
	fs.mu.Lock()
	defer fs.mu.Unlock()
	fs.number(keeper)
	if fs.retries[r.caller.Pid] == current {
		keeper, current.keeper = current.keeper, keeper
	}
	if keeper != nil {
		fs.discard(keeper)
	}
	return dir.namesChangedAt < askedAt
}
