package session

import (
	"syscall"

	gonfs "github.com/willscott/go-nfs"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/redial"
	"github.com/nestfs/nestfs/nfsserver/hardclient"
	"github.com/nestfs/nestfs/nfsserver/nfsclient"
)

// version3 repeats a call whose reply was lost, so a change may meet its own result.
type version3 struct{ line *redial.Line }

func (v version3) close() { v.line.Close() }

func (v version3) Mount(path string) (handle, error) {
	return redial.Ask(v.line, func(c *nfsclient.Client) (handle, error) { return c.Mount(path) })
}

func (v version3) Lookup(dir handle, name string) (h handle, a nfsclient.Attr, err error) {
	err = v.line.Do(func(c *nfsclient.Client) (err error) {
		h, a, err = c.Lookup(dir, name)
		return err
	})
	return h, a, err
}

func (v version3) GetAttr(h handle) (nfsclient.Attr, error) {
	return redial.Ask(v.line, func(c *nfsclient.Client) (nfsclient.Attr, error) { return c.GetAttr(h) })
}

func (v version3) ReadDir(
	dir handle, cookie uint64, size uint32, entries []nfsclient.Entry,
) (more []nfsclient.Entry, eof bool, err error) {
	err = v.line.Do(func(c *nfsclient.Client) (err error) {
		more, eof, err = c.ReadDir(dir, cookie, size, entries)
		return err
	})
	return more, eof, err
}

func (v version3) Readlink(h handle) (string, error) {
	return redial.Ask(v.line, func(c *nfsclient.Client) (string, error) { return c.Readlink(h) })
}

func (v version3) Read(h handle, p []byte, offset uint64) (int, error) {
	return redial.Ask(v.line, func(c *nfsclient.Client) (int, error) { return c.Read(h, p, offset) })
}

func (v version3) SetAttr(h handle, s nfsclient.Settings) error {
	return v.line.Do(func(c *nfsclient.Client) error { return c.SetAttr(h, s) })
}

func (v version3) Mkdir(dir handle, name string, s nfsclient.Settings) (handle, error) {
	return redial.Ask(v.line, func(c *nfsclient.Client) (handle, error) { return c.Mkdir(dir, name, s) })
}

// makeTemporary runs a call that makes a name. If that exists, a reply to us was lost.
func (v version3) makeTemporary(
	dir handle, temporary string, call func(*nfsclient.Client) (handle, error),
) (handle, error) {
	h, err := redial.Ask(v.line, call)
	if err == syscall.EEXIST {
		h, _, err = v.Lookup(dir, temporary)
	}
	return h, err
}

func (v version3) Create(dir handle, temporary string, s nfsclient.Settings, content Content) (handle, error) {
	h, err := v.makeTemporary(dir, temporary, func(c *nfsclient.Client) (handle, error) {
		return c.Create(dir, temporary, s, true)
	})
	if err != nil {
		return "", err
	}
	return h, v.Overwrite(h, content)
}

func (v version3) Make(dir handle, temporary string, k hardclient.Kind, s nfsclient.Settings) (handle, error) {
	return v.makeTemporary(dir, temporary, func(c *nfsclient.Client) (handle, error) {
		if k.Type == gonfs.FileTypeLink {
			return c.Symlink(dir, temporary, k.Target)
		}
		return c.Mknod(dir, temporary, k.Type, k.Major, k.Minor, s)
	})
}

func (v version3) Link(h, dir handle, temporary string) error {
	_, err := v.makeTemporary(dir, temporary, func(c *nfsclient.Client) (handle, error) {
		return h, c.Link(h, dir, temporary)
	})
	return err
}

func (v version3) Rename(h, dir handle, temporary, name string) error {
	err := v.line.Do(func(c *nfsclient.Client) error { return c.Rename(dir, temporary, dir, name) })
	if err == nil {
		return nil
	}
	if now, _, _ := v.Lookup(dir, name); now == h {
		return nil // it was done, and the reply was lost
	}
	return err
}

func (v version3) Remove(dir handle, name string) error {
	return v.line.Do(func(c *nfsclient.Client) error { return c.Remove(dir, name) })
}

func (v version3) Rmdir(dir handle, name string) error {
	return v.line.Do(func(c *nfsclient.Client) error { return c.Rmdir(dir, name) })
}

func (version3) NextData(handle, uint64) (_, _ uint64, _ error) { return 0, 0, syscall.EOPNOTSUPP }
func (version3) Xattrs(handle) (map[string][]byte, error)       { return nil, syscall.EOPNOTSUPP }
func (version3) SetXattr(handle, string, []byte) error          { return syscall.EOPNOTSUPP }
func (version3) RemoveXattr(handle, string) error               { return syscall.EOPNOTSUPP }
