//go:build linux

package fusefs

import (
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"
	gonfs "github.com/willscott/go-nfs"
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/hardclient"
	"github.com/nestfs/nestfs/nfsserver/nfsclient"
)

// entry gives the kernel a file that was found at some time, with attributes that may be missing.
func (r *request) entry(h nfsclient.Handle, a nfsclient.Attr, askedAt instant, out *fuse.EntryOut) (n *node, _ error) {
	r.fs.locked(func() {
		n = r.fs.give(h)
		n.learn(a, askedAt)
	})
	valid, err := r.describe(n, &out.Attr)
	if err != nil {
		r.fs.locked(func() { r.fs.forget(n, 1) })
		return nil, err
	}
	out.NodeId = n.id
	out.SetAttrTimeout(valid)
	out.SetEntryTimeout(max(0, believeFor-askedAt.age()))
	return n, nil
}

func (fs *fileSystem) Lookup(cancel <-chan struct{}, in *fuse.InHeader, text string, out *fuse.EntryOut) fuse.Status {
	r := fs.begin(cancel, in)
	defer r.end()
	return r.statusOf(errOf(r.lookup(fs.node(in.NodeId), text, out)))
}

func errOf[T any](_ T, err error) error { return err }

func (r *request) lookup(dir *node, text string, out *fuse.EntryOut) (child *node, err error) {
	var began instant
	for tries := 1; ; tries++ {
		began = now()
		child, err = r.find(dir, text, out)
		if err != nil || r.keepForRetry(dir, child, began) || tries == maxTries {
			break
		}
		r.fs.Forget(child.id, 1)
	}
	r.fs.locked(func() {
		// The kernel checks a name that it knows without locking the directory.
		if dir.namesChangedAt < began && (err == nil || err == syscall.ENOENT) {
			dir.bind(text, child)
		}
	})
	return child, err
}

// find always asks the server. The kernel also looks a name up just before it
// makes it, and would refuse a mkdir itself if it were given an old answer.
func (r *request) find(dir *node, text string, out *fuse.EntryOut) (*node, error) {
	askedAt := now()
	h, a, err := r.as(dir).Lookup(dir.handle, text)
	if err != nil {
		return nil, err
	}
	return r.entry(h, a, askedAt, out)
}

// changedNames notes that the request has tried to change a directory. The caller holds fileSystem.mu.
func (r *request) changedNames(dir *node, after nfsclient.Attr) {
	dir.learnChange(after, r.began)
	dir.namesChangedAt = now()
}

// added ends a request that has tried to add a name to a directory.
func (r *request) added(dir *node, text string, m hardclient.Made, err error, out *fuse.EntryOut) (*node, error) {
	r.fs.locked(func() { r.changedNames(dir, m.Dir) })
	if err != nil {
		return nil, err
	}
	child, err := r.entry(m.Handle, m.Attr, r.began, out)
	r.fs.locked(func() { dir.bind(text, child) })
	return child, err
}

// maker returns who makes a file in a directory. A setgid bit stays only for a member of the file's group.
func (r *request) maker(dir *node) hardclient.User {
	var groups []uint32
	r.fs.locked(func() {
		if dir.attr.UID != r.caller.Uid || dir.attr.FileMode&unix.S_ISGID != 0 {
			groups = append(groups, dir.attr.GID)
		}
	})
	return r.user(groups...)
}

func withMode(mode uint32) nfsclient.Settings { return nfsclient.Settings{Mode: new(mode & 0o7777)} }

func (fs *fileSystem) make(
	cancel <-chan struct{}, in *fuse.InHeader, text string, kind hardclient.Kind, mode uint32, out *fuse.EntryOut,
) fuse.Status {
	r := fs.begin(cancel, in)
	defer r.end()
	dir := fs.node(in.NodeId)
	as := fs.client.As(r.ctx, r.maker(dir))
	if kind.Type != gonfs.FileTypeRegular {
		made, err := as.Make(dir.handle, text, kind, withMode(mode))
		return r.statusOf(errOf(r.added(dir, text, made, err, out)))
	}
	file, made, err := as.Create(dir.handle, text, withMode(mode), hardclient.ReadOnly)
	if err == nil {
		err = file.Close(r.ctx)
	}
	return r.statusOf(errOf(r.added(dir, text, made, err, out)))
}

func (fs *fileSystem) Mkdir(cancel <-chan struct{}, in *fuse.MkdirIn, text string, out *fuse.EntryOut) fuse.Status {
	return fs.make(cancel, &in.InHeader, text, hardclient.Kind{Type: gonfs.FileTypeDirectory}, in.Mode, out)
}

func (fs *fileSystem) Mknod(cancel <-chan struct{}, in *fuse.MknodIn, text string, out *fuse.EntryOut) fuse.Status {
	kind := hardclient.Kind{Major: unix.Major(uint64(in.Rdev)), Minor: unix.Minor(uint64(in.Rdev))}
	for fileType, format := range formatByType {
		if format == in.Mode&unix.S_IFMT {
			kind.Type = fileType
		}
	}
	return fs.make(cancel, &in.InHeader, text, kind, in.Mode, out)
}

func (fs *fileSystem) Symlink(
	cancel <-chan struct{}, in *fuse.InHeader, target, text string, out *fuse.EntryOut,
) fuse.Status {
	return fs.make(cancel, in, text, hardclient.Kind{Type: gonfs.FileTypeLink, Target: target}, 0o777, out)
}

func (fs *fileSystem) Readlink(cancel <-chan struct{}, in *fuse.InHeader) ([]byte, fuse.Status) {
	r := fs.begin(cancel, in)
	defer r.end()
	target, err := r.as().Readlink(fs.node(in.NodeId).handle)
	return []byte(target), r.statusOf(err)
}

func (fs *fileSystem) Link(cancel <-chan struct{}, in *fuse.LinkIn, text string, out *fuse.EntryOut) fuse.Status {
	r := fs.begin(cancel, &in.InHeader)
	defer r.end()
	n, dir := fs.node(in.Oldnodeid), fs.node(in.NodeId)
	made, err := r.as(dir, n).Link(n.handle, dir.handle, text)
	fs.locked(n.expire)
	return r.statusOf(errOf(r.added(dir, text, made, err, out)))
}

func (fs *fileSystem) child(dir *node, text string) *node {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	return dir.children[text]
}

func (fs *fileSystem) Unlink(cancel <-chan struct{}, in *fuse.InHeader, text string) fuse.Status {
	r := fs.begin(cancel, in)
	defer r.end()
	dir := fs.node(in.NodeId)
	return r.statusOf(r.takeName(name{dir, text}, fs.child(dir, text), func(hidden string) error {
		if hidden == "" {
			return r.remove(dir, text)
		}
		_, after, err := r.as(dir).Rename(dir.handle, text, dir.handle, hidden)
		r.removed(dir, text, after, err)
		return err
	}))
}

func (fs *fileSystem) Rmdir(cancel <-chan struct{}, in *fuse.InHeader, text string) fuse.Status {
	r := fs.begin(cancel, in)
	defer r.end()
	dir := fs.node(in.NodeId)
	if err := r.awaitHiddenIn(fs.child(dir, text)); err != nil {
		return r.statusOf(err)
	}
	return r.statusOf(r.remove(dir, text))
}

func (r *request) remove(dir *node, text string) error {
	after, err := r.as(dir).Remove(dir.handle, text)
	r.removed(dir, text, after, err)
	return err
}

func (r *request) removed(dir *node, text string, after nfsclient.Attr, err error) {
	r.fs.mu.Lock()
	defer r.fs.mu.Unlock()
	r.changedNames(dir, after)
	if child := dir.children[text]; child != nil && err == nil {
		child.expire()
		dir.unbind(text)
	}
}

func (fs *fileSystem) Rename(cancel <-chan struct{}, in *fuse.RenameIn, fromText, toText string) fuse.Status {
	if in.Flags != 0 {
		return fuse.EINVAL // NFS has no such renames
	}
	r := fs.begin(cancel, &in.InHeader)
	defer r.end()
	from, to := fs.node(in.NodeId), fs.node(in.Newdir)
	moved, victim := fs.child(from, fromText), fs.child(to, toText)
	as := r.as(from, to, moved, victim)
	rename := func(hidden string) error {
		// With a second name, the old file outlives the rename, which stays atomic.
		// Where it can have none, the rename matters more than the open file.
		if hidden != "" {
			_, _ = as.Link(victim.handle, to.handle, hidden)
		}
		fromAfter, toAfter, err := as.Rename(from.handle, fromText, to.handle, toText)
		r.removed(from, fromText, fromAfter, err)
		r.removed(to, toText, toAfter, err)
		if err == nil {
			fs.locked(func() { to.bind(toText, moved) })
		}
		return err
	}
	if moved != nil { // a program may write, rename, and only then close
		if err := as.Commit(moved.handle); err != nil {
			return r.statusOf(err)
		}
	}
	if err := r.awaitHiddenIn(victim); err != nil {
		return r.statusOf(err)
	}
	return r.statusOf(r.takeName(name{to, toText}, victim, rename))
}
