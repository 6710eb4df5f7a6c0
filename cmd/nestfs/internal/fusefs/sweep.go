//go:build linux

package fusefs

import (
	"runtime/debug"
	"slices"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
)

// The kernel forgets nodes only when its own memory is short, so it has to be asked. A node takes some 500 bytes.
const (
	// Idle nodes beyond keptNodes are given up, and their files' pages with them.
	keptNodes = 16 << 10
	// Beyond maxListedNodes, a listing gives the kernel only names.
	maxListedNodes = 64 << 10
	idleAfter      = 2 * believeFor
	// pruneAtOnce bounds the nodes in one notice.
	pruneAtOnce = 1024
)

// sweep has the kernel forget idle nodes, until the mount stops.
func (fs *fileSystem) sweep() {
	ticks, hasSwept := time.Tick(idleAfter), false
	for {
		select {
		case <-fs.running.Done():
			return
		case <-ticks:
		}
		idle := fs.idleNodes()
		for some := range slices.Chunk(idle, pruneAtOnce) {
			if fs.running.Err() == nil {
				fs.prune(some)
			}
		}
		if hasSwept && len(idle) == 0 {
			debug.FreeOSMemory() // an idle process would collect nothing for minutes
		}
		hasSwept = len(idle) > 0
	}
}

// idleNodes returns as many as are too many.
func (fs *fileSystem) idleNodes() (idle []*node) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for _, n := range fs.byID {
		if len(fs.byID)-len(idle) <= keptNodes {
			break
		}
		if n.usedAt.age() > idleAfter && len(n.handles) == 0 && len(n.children) == 0 && len(n.names) > 0 {
			idle = append(idle, n)
		}
	}
	return idle
}

func (fs *fileSystem) prune(idle []*node) {
	ids := make([]uint64, len(idle))
	for i, n := range idle {
		ids[i] = n.id
	}
	if fs.kernel.PruneNotify(ids) != fuse.ENOSYS {
		return
	}
	// Before Linux 6.18 a name can only be declared wrong. That would detach a directory that is in use.
	// It also waits for the requests in the name's own directory, during which this process could not be killed.
	for _, n := range idle {
		var names []name
		fs.locked(func() {
			if !n.isDir() && len(n.handles) == 0 {
				isBusy := func(at name) bool { return at.dir.usedAt.age() < idleAfter }
				names = slices.DeleteFunc(slices.Clone(n.names), isBusy)
			}
		})
		for _, at := range names {
			fs.kernel.EntryNotify(at.dir.id, at.text)
		}
	}
}
