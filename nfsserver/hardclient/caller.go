package hardclient

import (
	"context"
	"syscall"

	gonfs "github.com/willscott/go-nfs"

	"github.com/nestfs/nestfs/nfsserver/internal/compound"
	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/nfsclient"
)

// A User is who a call claims to be from. Only the first 16 groups are sent. The zero User is root.
type User = rpc.Cred

// A Caller makes calls as one user, each of which returns when a context ends.
type Caller struct {
	client *Client
	ctx    context.Context
	user   User
}

// As returns a caller. It costs nothing.
func (c *Client) As(ctx context.Context, u User) Caller { return Caller{c, ctx, u} }

// ask makes a call that changes nothing.
func (c Caller) ask(steps ...compound.Step) error {
	return c.client.call(c.ctx, request{cred: c.user, steps: steps})
}

// change makes a call that must not run twice.
func (c Caller) change(steps []compound.Step, extras ...compound.Step) error {
	return c.client.call(c.ctx, request{cred: c.user, steps: steps, extras: extras, changes: true})
}

// Mount returns the handle of the file at an absolute path. It follows no symbolic link.
func (c Caller) Mount(path string) (h nfsclient.Handle, err error) {
	err = c.ask(append(compound.Walk(path), compound.GetFH(&h))...)
	return h, err
}

// FSStat returns what df would show.
func (c Caller) FSStat(h nfsclient.Handle) (s gonfs.FSStat, err error) {
	err = c.ask(compound.PutFH(h), compound.FSStat(&s))
	return s, err
}

// Lookup finds a name in a directory.
func (c Caller) Lookup(dir nfsclient.Handle, name string) (h nfsclient.Handle, a nfsclient.Attr, err error) {
	err = c.ask(compound.Lookup(dir, name, &h, &a)...)
	return h, a, err
}

// ReadDir appends to entries as many of those after a cookie as fit a reply of size bytes.
// Cookie 0 is the start. The dots are not listed.
func (c Caller) ReadDir(
	dir nfsclient.Handle, cookie uint64, size uint32, entries []nfsclient.Entry,
) (_ []nfsclient.Entry, eof bool, err error) {
	err = c.ask(compound.PutFH(dir), compound.ReadDir(cookie, size, &entries, &eof))
	return entries, eof, err
}

// Readlink returns a symbolic link's target.
func (c Caller) Readlink(h nfsclient.Handle) (target string, err error) {
	err = c.ask(compound.PutFH(h), compound.Readlink(&target))
	return target, err
}

// A Kind is what Make makes: any file but a regular one.
type Kind = compound.Kind

// Made is a new file, with its attributes and its directory's. Here and in
// the other results of changes, attributes may be missing: their Type is then 0.
type Made struct {
	Handle    nfsclient.Handle
	Attr, Dir nfsclient.Attr
}

// extras ask for the attributes, when the new file is the current one.
func (m *Made) extras(dir nfsclient.Handle) []compound.Step {
	return []compound.Step{compound.GetAttr(&m.Attr), compound.PutFH(dir), compound.GetAttr(&m.Dir)}
}

// Make makes a directory, a symbolic link or a special file.
func (c Caller) Make(dir nfsclient.Handle, name string, k Kind, s nfsclient.Settings) (m Made, err error) {
	steps := []compound.Step{compound.PutFH(dir), compound.Create(name, k, s), compound.GetFH(&m.Handle)}
	err = c.change(steps, m.extras(dir)...)
	return m, err
}

// Link commits a file's writes, and gives it a further name.
func (c Caller) Link(h, dir nfsclient.Handle, name string) (m Made, err error) {
	if err := c.Commit(h); err != nil {
		return m, err
	}
	m.Handle = h
	steps := []compound.Step{compound.PutFH(h), compound.SaveFH(), compound.PutFH(dir), compound.Link(name)}
	err = c.change(steps, append([]compound.Step{compound.PutFH(h)}, m.extras(dir)...)...)
	return m, err
}

// Remove removes a name, which may be an empty directory's. It returns the attributes of dir.
func (c Caller) Remove(dir nfsclient.Handle, name string) (after nfsclient.Attr, err error) {
	err = c.change([]compound.Step{compound.PutFH(dir), compound.Remove(name)}, compound.GetAttr(&after))
	return after, err
}

// Rename moves a name, and returns the attributes of both directories.
func (c Caller) Rename(
	fromDir nfsclient.Handle, fromName string, toDir nfsclient.Handle, toName string,
) (from, to nfsclient.Attr, err error) {
	err = c.change([]compound.Step{
		compound.PutFH(fromDir), compound.SaveFH(), compound.PutFH(toDir), compound.Rename(fromName, toName),
	}, compound.GetAttr(&to), compound.PutFH(fromDir), compound.GetAttr(&from))
	return from, to, err
}

// XattrNames lists a file's extended attributes. In all these methods, names lack the prefix "user.".
func (c Caller) XattrNames(h nfsclient.Handle) (names []string, err error) {
	var areAll bool
	if err = c.ask(compound.PutFH(h), compound.ListXattrs(&names, &areAll)); err == nil && !areAll {
		return nil, syscall.E2BIG
	}
	return names, err
}

// Xattr returns an extended attribute, or ENODATA.
func (c Caller) Xattr(h nfsclient.Handle, name string) (value []byte, err error) {
	err = c.ask(compound.PutFH(h), compound.GetXattr(name, &value))
	return value, err
}

// SetXattr sets an extended attribute. Flags are those of Linux's setxattr.
func (c Caller) SetXattr(h nfsclient.Handle, name string, value []byte, flags uint32) error {
	return c.change([]compound.Step{compound.PutFH(h), compound.SetXattr(name, value, flags)})
}

// RemoveXattr removes an extended attribute.
func (c Caller) RemoveXattr(h nfsclient.Handle, name string) error {
	return c.change([]compound.Step{compound.PutFH(h), compound.RemoveXattr(name)})
}
