//go:build linux

package rig

import (
	"context"
	"testing"

	"github.com/nestfs/nestfs/nfsserver/nfsclient"
	"github.com/nestfs/nestfs/test/must"
)

// Connect mounts an export from user space, until the test ends.
func Connect(t testing.TB, addr, export string) (*nfsclient.Client, nfsclient.Handle) {
	t.Helper()
	c := must.Get(nfsclient.Dial(context.Background(), addr, patience))(t)
	t.Cleanup(func() { c.Close() })
	return c, must.Get(c.Mount(export))(t)
}

// Put makes a file that anyone may read, and writes it stably.
func Put(t testing.TB, c *nfsclient.Client, dir nfsclient.Handle, name, content string) nfsclient.Handle {
	t.Helper()
	h := must.Get(c.Create(dir, name, nfsclient.Settings{Mode: new(uint32(0o644))}, false))(t)
	must.Get(c.Write(h, []byte(content), 0, true))(t)
	return h
}

// Content returns the start of a file.
func Content(t testing.TB, c *nfsclient.Client, h nfsclient.Handle) string {
	t.Helper()
	buf := make([]byte, 4096)
	return string(buf[:must.Get(c.Read(h, buf, 0))(t)])
}

// Lookup returns the handle for a name that must exist.
func Lookup(t testing.TB, c *nfsclient.Client, dir nfsclient.Handle, name string) nfsclient.Handle {
	t.Helper()
	h, _, err := c.Lookup(dir, name)
	must.OK(t, err)
	return h
}
