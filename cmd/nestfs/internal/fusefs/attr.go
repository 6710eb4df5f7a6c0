//go:build linux

package fusefs

import (
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	gonfs "github.com/willscott/go-nfs"
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/hardclient"
	"github.com/nestfs/nestfs/nfsserver/nfsclient"
)

// believeFor is how long a name or a file's attributes are used without asking the server.
const believeFor = time.Second

// An instant is a time on the monotonic clock. The zero instant is long ago.
type instant time.Duration

var longAgo = time.Now().Add(-time.Hour)

func now() instant                   { return instant(time.Since(longAgo)) }
func (t instant) age() time.Duration { return time.Duration(now() - t) }

// A cachedAttr is the latest that is known of a file. The kernel asks for that after each of its own
// changes, and takes every answer for the truth. So an answer that misses one of them must not get in.
type cachedAttr struct {
	attr              nfsclient.Attr
	askedAt, learntAt instant
	// changedAt is when this mount last changed the file without learning the result.
	changedAt instant
	// isWritten says that the server may lack some of this mount's writes.
	isWritten bool
}

// learn takes attributes that were asked for at some time, unless they may be outdated.
func (c *cachedAttr) learn(a nfsclient.Attr, askedAt instant) {
	if !c.isWritten {
		c.learnAfterWrites(a, askedAt)
	}
}

// learnAfterWrites is learn for a call that waited for the writes before it.
func (c *cachedAttr) learnAfterWrites(a nfsclient.Attr, askedAt instant) {
	isOvertaken := askedAt < c.learntAt && a.Change < c.attr.Change
	if a.Type != 0 && askedAt > c.changedAt && !isOvertaken {
		c.attr, c.askedAt, c.learntAt, c.isWritten = a, askedAt, now(), false
	}
}

// learnChange takes the result of a change, which may be missing.
func (c *cachedAttr) learnChange(after nfsclient.Attr, askedAt instant) {
	if after.Type == 0 || askedAt <= c.changedAt {
		c.expire()
	} else {
		c.learnAfterWrites(after, askedAt)
	}
}

func (c *cachedAttr) expire() { c.changedAt = now() }

// validFor is 0 if the server must be asked.
func (c *cachedAttr) validFor() time.Duration {
	if c.askedAt <= c.changedAt {
		return 0
	}
	return max(0, believeFor-c.askedAt.age())
}

// describe gives a node's attributes, and says for how long they hold.
func (r *request) describe(n *node, out *fuse.Attr) (valid time.Duration, err error) {
	var a nfsclient.Attr
	r.fs.locked(func() { valid = n.validFor() })
	if valid == 0 {
		if a, err = r.askAbout(n); err != nil {
			return 0, err
		}
	}
	err = r.lockedAfter(&n.growing, func() {
		if valid = n.validFor(); valid > 0 || a.Type == 0 {
			a = n.attr
		}
		*out = n.show(a)
	})
	return valid, err
}

func (r *request) askAbout(n *node) (nfsclient.Attr, error) {
	askedAt := now()
	a, err := r.as().GetAttr(n.handle)
	r.fs.locked(func() { n.learnAfterWrites(a, askedAt) })
	return a, err
}

var formatByType = map[gonfs.FileType]uint32{
	gonfs.FileTypeRegular: unix.S_IFREG, gonfs.FileTypeDirectory: unix.S_IFDIR, gonfs.FileTypeLink: unix.S_IFLNK,
	gonfs.FileTypeBlock: unix.S_IFBLK, gonfs.FileTypeCharacter: unix.S_IFCHR,
	gonfs.FileTypeSocket: unix.S_IFSOCK, gonfs.FileTypeFIFO: unix.S_IFIFO,
}

// show returns a node's attributes for a reply.
func (n *node) show(a nfsclient.Attr) fuse.Attr {
	n.size = a.Filesize
	shown := fuse.Attr{
		Ino: a.Fileid, Size: a.Filesize, Blocks: (a.Used + 511) / 512, Blksize: maxTransfer,
		Mode: formatByType[a.Type] | a.FileMode, Nlink: a.Nlink - min(a.Nlink, uint32(len(n.hidden))),
		Owner: fuse.Owner{Uid: a.UID, Gid: a.GID}, Rdev: uint32(unix.Mkdev(a.SpecData[0], a.SpecData[1])),
	}
	shown.SetTimes(&a.Atime, &a.Mtime, &a.Ctime)
	return shown
}

func (fs *fileSystem) GetAttr(cancel <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	r := fs.begin(cancel, &in.InHeader)
	defer r.end()
	valid, err := r.describe(fs.node(in.NodeId), &out.Attr)
	out.SetTimeout(valid)
	return r.statusOf(err)
}

func (fs *fileSystem) SetAttr(cancel <-chan struct{}, in *fuse.SetAttrIn, out *fuse.AttrOut) fuse.Status {
	r := fs.begin(cancel, &in.InHeader)
	defer r.end()
	n := fs.node(in.NodeId)
	if s := settingsOf(in); s != (nfsclient.Settings{}) {
		if err := r.set(n, s, in); err != nil {
			return r.statusOf(err)
		}
	}
	valid, err := r.describe(n, &out.Attr)
	out.SetTimeout(valid)
	return r.statusOf(err)
}

func (r *request) set(n *node, s nfsclient.Settings, in *fuse.SetAttrIn) error {
	var groups []uint32
	r.fs.locked(func() { groups = append(groups, n.attr.GID) })
	if s.GID != nil {
		groups = append(groups, *s.GID)
	}
	user := r.user(groups...)
	if fh, isThroughHandle := in.GetFh(); isThroughHandle && s.Size != nil {
		h := r.fs.handle(fh)
		if h == nil {
			return syscall.ENOTCONN
		}
		user = h.user
	}
	return r.change(n, user, s)
}

func (r *request) change(n *node, user hardclient.User, s nfsclient.Settings) error {
	askedAt := now()
	after, err := r.fs.client.As(r.ctx, user).SetAttr(n.handle, s)
	r.fs.locked(func() { n.learnChange(after, askedAt) })
	return err
}

func settingsOf(in *fuse.SetAttrIn) (s nfsclient.Settings) {
	s.Mode, s.UID, s.GID, s.Size = ifSet(in.GetMode()), ifSet(in.GetUID()), ifSet(in.GetGID()), ifSet(in.GetSize())
	s.Atime, s.AtimeNow = ifSet(in.GetATime()), in.Valid&fuse.FATTR_ATIME_NOW != 0
	s.Mtime, s.MtimeNow = ifSet(in.GetMTime()), in.Valid&fuse.FATTR_MTIME_NOW != 0
	return s
}

func ifSet[T any](value T, isSet bool) *T {
	if !isSet {
		return nil
	}
	return &value
}
