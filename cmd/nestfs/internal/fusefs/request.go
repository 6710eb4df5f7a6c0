//go:build linux

package fusefs

import (
	"context"
	"maps"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/nestfs/nestfs/nfsserver/hardclient"
)

const (
	// The caller of a request that has waited for watchEvery is looked at that often. The kernel
	// tells of only the first signal, and of none while a process closes its files on its way out.
	watchEvery = 200 * time.Millisecond
	// A process that exits by itself waits this long for its files' writes, so that whoever runs
	// after it sees them. It can no longer be killed, so it must not wait for ever.
	maxExitWait = 30 * time.Second
	// A caller in a PID namespace that we cannot see is let go at any signal, once it has waited this long.
	maxUnseenWait = 2 * time.Second
	// maxGroups fit in a call.
	maxGroups = 16
	// FUSE's numbers for READ and WRITE, which go-fuse does not export.
	opRead, opWrite = 15, 16
)

// A request is one that may wait for the server. Its context ends with it, or when its caller is dying.
type request struct {
	fs          *fileSystem
	caller      fuse.Caller
	dataOf      uint64 // the node that it reads or writes, if any
	began       instant
	interrupted <-chan struct{}
	ctx         context.Context
	giveUp      context.CancelCauseFunc
}

// requests are those that are under way. The kernel's threads bound their number.
type requests struct {
	mu  sync.Mutex
	all map[*request]struct{}
}

func (fs *fileSystem) begin(interrupted <-chan struct{}, in *fuse.InHeader) *request {
	r := &request{fs: fs, caller: in.Caller, began: now(), interrupted: interrupted}
	if in.Opcode == opRead || in.Opcode == opWrite {
		r.dataOf = in.NodeId
	}
	r.ctx, r.giveUp = context.WithCancelCause(context.Background())
	fs.requests.mu.Lock()
	defer fs.requests.mu.Unlock()
	if fs.requests.all == nil {
		fs.requests.all = map[*request]struct{}{}
	}
	fs.requests.all[r] = struct{}{}
	return r
}

func (r *request) end() {
	r.giveUp(nil)
	r.fs.requests.mu.Lock()
	defer r.fs.requests.mu.Unlock()
	delete(r.fs.requests.all, r)
}

// statusOf gives the kernel an errno. Any other error says that the client has ended.
func (r *request) statusOf(err error) fuse.Status {
	errno, isErrno := err.(syscall.Errno) //nolint:errorlint // a refusal is bare
	if errno == syscall.ESTALE {
		r.noteStale()
	}
	if isErrno || err == nil {
		return fuse.Status(errno)
	}
	return fuse.EIO
}

func (rs *requests) list() []*request {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return slices.Collect(maps.Keys(rs.all))
}

// watch lets go of callers that are dying, until stop is closed.
func (rs *requests) watch(stop <-chan struct{}) {
	ticks := time.Tick(watchEvery)
	for {
		select {
		case <-stop:
			return
		case <-ticks:
		}
		for _, r := range rs.list() {
			if r.began.age() >= watchEvery && r.isUnwanted() {
				r.giveUp(syscall.EINTR)
			}
		}
	}
}

func (r *request) isUnwanted() bool {
	p, isSeen := readProcess(r.caller.Pid)
	if isSeen {
		return p.isKilled || p.isExiting && r.began.age() > maxExitWait
	}
	select {
	case <-r.interrupted:
		return r.began.age() > maxUnseenWait
	default:
		return false
	}
}

// as makes calls as the request's user.
func (r *request) as(involved ...*node) hardclient.Caller {
	return r.fs.client.As(r.ctx, r.userFor(involved...))
}

// userFor returns the request's user, with the groups that decide what it may do to some nodes. A node may be nil.
func (r *request) userFor(involved ...*node) hardclient.User {
	var deciding []uint32
	r.fs.locked(func() {
		for _, n := range involved {
			if n != nil && n.attr.UID != r.caller.Uid && n.attr.FileMode>>3&7 != n.attr.FileMode&7 {
				deciding = append(deciding, n.attr.GID)
			}
		}
	})
	return r.user(deciding...)
}

// user returns the request's user, with those of some groups that it is in. If those
// are all its own group, /proc is not read, which would take as long as the call.
func (r *request) user(deciding ...uint32) hardclient.User {
	u := hardclient.User{UID: r.caller.Uid, GID: r.caller.Gid}
	deciding = slices.DeleteFunc(deciding, func(gid uint32) bool { return gid == u.GID })
	if len(deciding) == 0 {
		return u
	}
	p, isSeen := readProcess(r.caller.Pid)
	if !isSeen {
		u.Groups = deciding // the kernel has let the request through, with the caller's real groups
		return u
	}
	u.Groups = slices.DeleteFunc(deciding, func(gid uint32) bool { return !slices.Contains(p.groups, gid) })
	u.Groups = append(u.Groups, p.groups[:min(len(p.groups), maxGroups-len(u.Groups))]...)
	return u
}

// await waits until a channel is closed.
func (r *request) await(done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-r.ctx.Done():
		return context.Cause(r.ctx)
	}
}

// finishAnyway runs work to its end, but waits for it only while the request is wanted.
func (r *request) finishAnyway(work func()) error {
	done := make(chan struct{})
	go func() {
		work()
		close(done)
	}()
	return r.await(done)
}

// lockedAfter runs do with fileSystem.mu held, once a channel that is guarded by it is nil.
func (r *request) lockedAfter(busy *chan struct{}, do func()) error {
	for {
		r.fs.mu.Lock()
		done := *busy
		if done == nil {
			defer r.fs.mu.Unlock()
			do()
			return nil
		}
		r.fs.mu.Unlock()
		if err := r.await(done); err != nil {
			return err
		}
	}
}
