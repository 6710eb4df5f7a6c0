//go:build linux

package rig

import (
	"context"
	"testing"

	"github.com/nestfs/nestfs/nfsserver/nfsclient"
	"github.com/nestfs/nestfs/test/must"
)

// Get returns a check that ends the test if err is not nil, and returns value.
func Get[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		must.OK(t, err)
		return value
	}
}

// Connect mounts an export from user space, until the test ends.
func Connect(t testing.TB, addr, export string) (*nfsclient.Client, nfsclient.Handle) {
	t.Helper()
	c := Get(nfsclient.Dial(context.Background(), addr, patience))(t)
	t.Cleanup(func() { c.Close() })
	return c, Get(c.Mount(export))(t)
}

// Put makes a file that anyone may read, and writes it stably.
func Put(t testing.TB, c *nfsclient.Client, dir nfsclient.Handle, name, content string) nfsclient.Handle {
	t.Helper()
	h := Get(c.Create(dir, name, nfsclient.Settings{Mode: new(uint32(0o644))}, false))(t)
	Get(c.Write(h, []byte(content), 0, true))(t)
	return h
}

// Content returns the start of a file.
func Content(t testing.TB, c *nfsclient.Client, h nfsclient.Handle) string {
	t.Helper()
	buf := make([]byte, 4096)
	return string(buf[:Get(c.Read(h, buf, 0))(t)])
}

// Lookup returns the handle for a name that must exist.
func Lookup(t testing.TB, c *nfsclient.Client, dir nfsclient.Handle, name string) nfsclient.Handle {
	t.Helper()
	h, _, err := c.Lookup(dir, name)
	must.OK(t, err)
	return h
}
