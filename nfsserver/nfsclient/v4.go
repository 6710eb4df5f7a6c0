package nfsclient

import (
	"math/rand/v2"
	"strconv"

	gonfs "github.com/willscott/go-nfs"

	"github.com/nestfs/nestfs/nfsserver/internal/compound"
	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
)

// version4 makes a Client's calls in NFSv4.1 or 4.2. It keeps a file open only to
// lock it, and reads and writes under the anonymous state id.
type version4 struct{ link }

func (c version4) do(steps ...compound.Step) error {
	return c.session.do(rpc.Request{Cred: c.cred}, steps...)
}

// on makes a call that begins at a file.
func (c version4) on(h Handle, steps ...compound.Step) error {
	return c.do(append([]compound.Step{compound.PutFH(h)}, steps...)...)
}

func (c version4) owner(name string) compound.Owner {
	return compound.Owner{ClientID: c.session.identity.ClientID, Name: name}
}

func (c version4) Mount(path string) (root Handle, err error) {
	err = c.do(append(compound.Walk(path), compound.GetFH(&root))...)
	return root, err
}

func (c version4) GetAttr(h Handle) (a Attr, err error) {
	err = c.on(h, compound.GetAttr(&a))
	return a, err
}

func (c version4) SetAttr(h Handle, s Settings) error {
	return c.on(h, compound.SetAttr(wire.AnonymousState, s))
}

func (c version4) Access(h Handle) (granted uint32, err error) {
	err = c.on(h, compound.Access(allAccess, &granted))
	return granted, err
}

func (c version4) MaxFileSize(h Handle) (size uint64, err error) {
	err = c.on(h, compound.MaxFileSize(&size))
	return size, err
}

func (c version4) FSStat(h Handle) (s gonfs.FSStat, err error) {
	err = c.on(h, compound.FSStat(&s))
	return s, err
}

func (c version4) read(h Handle, p []byte, offset uint64) (n int, err error) {
	err = c.on(h, compound.Read(wire.AnonymousState, offset, p, &n, new(bool)))
	return n, err
}

func (c version4) write(
	h Handle, p []byte, offset uint64, how uint32,
) (count, committed uint32, verifier uint64, err error) {
	var w compound.Written
	err = c.session.do(rpc.Request{Cred: c.cred, Payload: p},
		compound.PutFH(h), compound.Write(wire.AnonymousState, offset, len(p), how, &w))
	return w.Count, w.Committed, w.Verifier, err
}

func (c version4) Commit(h Handle) (verifier uint64, err error) {
	err = c.on(h, compound.Commit(&verifier))
	return verifier, err
}

func (c version4) Readlink(h Handle) (target string, err error) {
	err = c.on(h, compound.Readlink(&target))
	return target, err
}

func (c version4) lookup(dir Handle, name string) (h Handle, a Attr, err error) {
	err = c.do(compound.Lookup(dir, name, &h, &a)...)
	return h, a, err
}

func (c version4) Create(dir Handle, name string, s Settings, guarded bool) (Handle, error) {
	return c.create(dir, compound.New(name, s, guarded))
}

func (c version4) CreateExclusive(dir Handle, name string, verifier uint64) (Handle, error) {
	return c.create(dir, compound.NewExclusive(name, verifier))
}

// create opens and closes a file. Each call is an owner of its own, so that it closes no other's open.
func (c version4) create(dir Handle, claim compound.Claim) (h Handle, err error) {
	open := compound.Open(c.owner(strconv.FormatUint(rand.Uint64(), 36)), wire.ShareWrite, claim, nil)
	err = c.on(dir, open, compound.GetFH(&h), compound.Close(wire.CurrentState))
	return h, err
}

func (c version4) Mkdir(dir Handle, name string, s Settings) (Handle, error) {
	return c.make(dir, name, compound.Kind{Type: gonfs.FileTypeDirectory}, s)
}

func (c version4) Symlink(dir Handle, name, target string) (Handle, error) {
	return c.make(dir, name, compound.Kind{Type: gonfs.FileTypeLink, Target: target}, Settings{})
}

func (c version4) Mknod(
	dir Handle, name string, kind gonfs.FileType, major, minor uint32, s Settings,
) (Handle, error) {
	return c.make(dir, name, compound.Kind{Type: kind, Major: major, Minor: minor}, s)
}

func (c version4) make(dir Handle, name string, kind compound.Kind, s Settings) (h Handle, err error) {
	err = c.on(dir, compound.Create(name, kind, s), compound.GetFH(&h))
	return h, err
}

func (c version4) Remove(dir Handle, name string) error { return c.on(dir, compound.Remove(name)) }
func (c version4) Rmdir(dir Handle, name string) error  { return c.Remove(dir, name) }

func (c version4) Rename(fromDir Handle, fromName string, toDir Handle, toName string) error {
	return c.on(fromDir, compound.SaveFH(), compound.PutFH(toDir), compound.Rename(fromName, toName))
}

func (c version4) Link(h, dir Handle, name string) error {
	return c.on(h, compound.SaveFH(), compound.PutFH(dir), compound.Link(name))
}

func (c version4) ReadDir(dir Handle, cookie uint64, size uint32, entries []Entry) (_ []Entry, eof bool, err error) {
	err = c.on(dir, compound.ReadDir(cookie, size, &entries, &eof))
	return entries, eof, err
}
