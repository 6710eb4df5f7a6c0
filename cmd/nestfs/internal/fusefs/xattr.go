//go:build linux

package fusefs

import (
	"strings"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"
)

// userPrefix begins the only extended attributes that NFS has. The kernel's
// client says of all others that they are not supported, which cp and tar pass over.
const userPrefix = "user."

// onXattr runs a request on one attribute, whose name it passes without the prefix.
func (fs *fileSystem) onXattr(
	cancel <-chan struct{}, in *fuse.InHeader, attr string, run func(*request, *node, string) error,
) fuse.Status {
	name, isUsers := strings.CutPrefix(attr, userPrefix)
	if !isUsers {
		return fuse.ENOTSUP
	}
	r := fs.begin(cancel, in)
	defer r.end()
	return r.statusOf(run(r, fs.node(in.NodeId), name))
}

// fit copies a result, or says how much room it needs.
func fit(out, value []byte, status fuse.Status) (uint32, fuse.Status) {
	if status == fuse.OK && copy(out, value) < len(value) {
		status = fuse.ERANGE
	}
	return uint32(len(value)), status
}

func (fs *fileSystem) GetXAttr(
	cancel <-chan struct{}, in *fuse.InHeader, attr string, out []byte,
) (uint32, fuse.Status) {
	var value []byte
	status := fs.onXattr(cancel, in, attr, func(r *request, n *node, name string) (err error) {
		value, err = r.as(n).Xattr(n.handle, name)
		return err
	})
	return fit(out, value, status)
}

func (fs *fileSystem) ListXAttr(cancel <-chan struct{}, in *fuse.InHeader, out []byte) (uint32, fuse.Status) {
	r := fs.begin(cancel, in)
	defer r.end()
	n := fs.node(in.NodeId)
	names, err := r.as(n).XattrNames(n.handle)
	if err == syscall.EACCES || err == syscall.EOPNOTSUPP {
		return 0, fuse.OK // anyone may list, and ls would complain
	}
	var list []byte
	for _, name := range names {
		list = append(list, userPrefix+name+"\x00"...)
	}
	return fit(out, list, r.statusOf(err))
}

func (fs *fileSystem) SetXAttr(cancel <-chan struct{}, in *fuse.SetXAttrIn, attr string, value []byte) fuse.Status {
	return fs.onXattr(cancel, &in.InHeader, attr, func(r *request, n *node, name string) error {
		defer fs.locked(n.expire)
		return r.as(n).SetXattr(n.handle, name, value, in.Flags)
	})
}

func (fs *fileSystem) RemoveXAttr(cancel <-chan struct{}, in *fuse.InHeader, attr string) fuse.Status {
	return fs.onXattr(cancel, in, attr, func(r *request, n *node, name string) error {
		defer fs.locked(n.expire)
		return r.as(n).RemoveXattr(n.handle, name)
	})
}
