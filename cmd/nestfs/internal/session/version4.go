package session

import (
	"cmp"
	"context"
	"syscall"

	gonfs "github.com/willscott/go-nfs"

	"github.com/nestfs/nestfs/nfsserver/hardclient"
	"github.com/nestfs/nestfs/nfsserver/nfsclient"
)

// version4 leaves all recovery to its client, which runs each change exactly once.
type version4 struct {
	hardclient.Caller
	client *hardclient.Client
	// command ends the wait for a file's writes, which an interrupted copy has no use for.
	command context.Context
}

func (v version4) close() { v.client.Close() }

func (v version4) SetAttr(h handle, s nfsclient.Settings) error {
	_, err := v.Caller.SetAttr(h, s)
	return err
}

func (v version4) Mkdir(dir handle, name string, s nfsclient.Settings) (handle, error) {
	return v.Make(dir, name, hardclient.Kind{Type: gonfs.FileTypeDirectory}, s)
}

func (v version4) Make(dir handle, name string, k hardclient.Kind, s nfsclient.Settings) (handle, error) {
	made, err := v.Caller.Make(dir, name, k, s)
	return made.Handle, err
}

func (v version4) Create(dir handle, temporary string, s nfsclient.Settings, c Content) (handle, error) {
	f, made, err := v.Caller.Create(dir, temporary, s, hardclient.WriteOnly)
	if err != nil {
		return "", err
	}
	return made.Handle, v.fill(f, made.Handle, c)
}

func (v version4) Overwrite(h handle, c Content) error {
	f, _, err := v.Open(h, hardclient.WriteOnly)
	if err != nil {
		return err
	}
	return v.fill(f, h, c)
}

// fill needs no call to commit, if Finish sets an attribute.
func (v version4) fill(f *hardclient.File, h handle, c Content) error {
	err := c.Data(func(p []byte, offset uint64) error { return f.WriteAt(v.command, p, offset) })
	if err == nil {
		err = c.Finish(h)
	}
	return cmp.Or(err, f.Close(v.command))
}

func (v version4) Link(h, dir handle, temporary string) error {
	_, err := v.Caller.Link(h, dir, temporary)
	return err
}

func (v version4) Rename(_, dir handle, temporary, name string) error {
	_, _, err := v.Caller.Rename(dir, temporary, dir, name)
	return err
}

func (v version4) Remove(dir handle, name string) error {
	_, err := v.Caller.Remove(dir, name)
	return err
}

// Rmdir looks first, as this version would remove a file too.
func (v version4) Rmdir(dir handle, name string) error {
	if _, a, err := v.Lookup(dir, name); err != nil || a.Type != gonfs.FileTypeDirectory {
		return cmp.Or[error](err, syscall.ENOTDIR)
	}
	return v.Remove(dir, name)
}

func (v version4) NextData(h handle, offset uint64) (start, end uint64, err error) {
	if start, err = v.Seek(h, offset, false); err != nil {
		return 0, 0, err
	}
	end, err = v.Seek(h, start, true)
	if err == nil && end <= start {
		err = syscall.ENXIO // some servers give the end of the file as its last data
	}
	return start, end, err
}

func (v version4) Xattrs(h handle) (map[string][]byte, error) {
	names, err := v.XattrNames(h)
	if err != nil {
		return nil, err
	}
	values := map[string][]byte{}
	for _, name := range names {
		switch value, err := v.Xattr(h, name); err {
		case nil:
			values[name] = value
		case syscall.ENODATA: // it has just been removed
		default:
			return nil, err
		}
	}
	return values, nil
}

func (v version4) SetXattr(h handle, name string, value []byte) error {
	return v.Caller.SetXattr(h, name, value, 0)
}
