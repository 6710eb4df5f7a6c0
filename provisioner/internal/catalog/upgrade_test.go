//go:build linux

package catalog

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver"
	"github.com/nestfs/nestfs/nfsserver/nfsclient"
	"github.com/nestfs/nestfs/test/must"
)

const firstRelease = "ef71cdef03102b53f7221162c0d64553a2299de2"

func output(t *testing.T, dir, program string, args ...string) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return out
}

// buildFirstRelease compiles testdata/release1 with that release's own code.
// A stored data directory would not do: handles hold inode numbers, which a
// checkout does not keep.
func buildFirstRelease(t *testing.T) (program string) {
	if err := exec.Command("git", "cat-file", "-e", firstRelease+"^{commit}").Run(); err != nil {
		must.Skip(t, "this test needs git and commit %.7s (%v); in a shallow clone, run git fetch --unshallow",
			firstRelease, err)
	}
	source := t.TempDir()
	output(t, "../../..", "git", "archive", "--output", filepath.Join(source, "source.tar"), firstRelease)
	output(t, source, "tar", "-xf", "source.tar")
	must.OK(t, os.CopyFS(filepath.Join(source, "provisioner/release1"), os.DirFS("testdata/release1")))
	output(t, source, "go", "build", "-trimpath", "-buildvcs=false", "-o", "release1", "./provisioner/release1")
	return filepath.Join(source, "release1")
}

// heldByClients is what testdata/release1 prints.
type heldByClients struct {
	Identity                                        string
	Root, Dir, File, Link, Removed, Archived, Image []byte
	Cookies                                         map[string]uint64
}

// An upgraded is today's server on the first release's data directory.
type upgraded struct {
	*Catalog
	client *nfsclient.Client
	held   heldByClients
}

func TestADataDirectoryOfTheFirstReleaseOpens(t *testing.T) {
	program := buildFirstRelease(t)
	for _, end := range []string{"stop", "crash"} {
		t.Run("after a "+end, func(t *testing.T) {
			t.Chdir(t.TempDir())
			var held heldByClients
			must.OK(t, json.Unmarshal(output(t, ".", program, end), &held))
			must.OK(t, visit(t, func(c *Catalog) {
				port, err := c.server.Listen(nfsserver.NFS, "127.0.0.1", 0)
				must.OK(t, err)
				client, err := nfsclient.Dial(t.Context(), fmt.Sprint("127.0.0.1:", port), 0)
				must.OK(t, err)
				defer client.Close()
				u := upgraded{c, client, held}
				t.Run("handles", u.checkHandles)
				t.Run("locks", u.checkLocks)
				t.Run("claims", u.checkClaims)
				t.Run("archive", u.checkArchive)
			}))
		})
	}
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func (u upgraded) content(t *testing.T, file []byte) string {
	t.Helper()
	buf := make([]byte, 4)
	n, err := u.client.Read(nfsclient.Handle(file), buf, 0)
	must.OK(t, err)
	return string(buf[:n])
}

func (u upgraded) checkHandles(t *testing.T) {
	// The old handles come first, before any lookup can tell the server of them.
	same(t, "a renamed file", u.content(t, u.held.File), "rows")
	same(t, "an attached image", u.content(t, u.held.Image), "boot")
	target, err := u.client.Readlink(nfsclient.Handle(u.held.Link))
	must.OK(t, err)
	same(t, "a symlink", target, "dir/table")
	if _, err := u.client.GetAttr(nfsclient.Handle(u.held.Removed)); !errors.Is(err, unix.ESTALE) {
		t.Errorf("a removed file: %v", err)
	}

	root, err := u.client.Mount("/export/pvc-live")
	must.OK(t, err)
	same(t, "a new mount's handle", []byte(root), u.held.Root)
	file, _, err := u.client.Lookup(nfsclient.Handle(u.held.Dir), "table")
	must.OK(t, err)
	same(t, "a new lookup's handle", []byte(file), u.held.File)
	entries, _, err := u.client.ReadDir(root, 0, 8<<10, nil)
	must.OK(t, err)
	cookies := map[string]uint64{}
	for _, e := range entries {
		cookies[e.Name] = e.Cookie
	}
	same(t, "directory cookies", cookies, u.held.Cookies)
}

func (u upgraded) checkLocks(t *testing.T) {
	file := nfsclient.Handle(u.held.File)
	if err := u.client.Lock(file, nfsclient.Lock{Client: "node3", Length: 1}, false); !errors.Is(err, unix.EAGAIN) {
		t.Errorf("locking a held range: %v", err)
	}
	same(t, "the locks", u.server.Locks(), []nfsserver.Lock{
		{Volume: "db/data", Path: "dir/table", Client: "node1", Owner: 7, Length: 10, Exclusive: true, Version: 3},
		{Volume: "db/data", Path: "dir/table", Client: "node2", Owner: 8, Offset: 10, Length: 2, Version: 3},
		{Volume: "db/data", Path: "dir/table", Client: "node1", Owner: 7, Offset: 15, Exclusive: true, Version: 3},
	})
	must.OK(t, u.client.Unlock(file, nfsclient.Lock{Client: "node1", Owner: 7}))
	must.OK(t, u.client.Lock(file, nfsclient.Lock{Client: "node3", Length: 1}, false))
}

func (u upgraded) checkClaims(t *testing.T) {
	same(t, "the identity", u.Identity(), u.held.Identity)
	same(t, "the volumes", u.List(), []Volume{
		{Served: true, Record: Record{
			Name: "pvc-disk", Claim: Claim{"db", "disk", "3"}, Size: 1 << 20, Block: true, Published: true,
			Attachments: []Attachment{{ID: "a", Node: "node1"}},
		}},
		{Record: Record{
			Name: "pvc-gone", Claim: Claim{"db", "old", "2"}, Size: 1 << 20, Archive: true, Published: true,
			ArchivedAs: "db_old_2026-01-02T030405_c-gone",
		}},
		{Served: true, Record: Record{
			Name: "pvc-live", Claim: Claim{"db", "data", "1"},
			Size: 1 << 20, Enforce: true, Durability: nfsserver.Strict, Published: true,
			Class: "nestfs", AccessModes: []string{"ReadWriteMany"}, MountOptions: []string{"noatime"},
		}},
	})
	same(t, "the link by claim", read(t, "by-claim/db/data/dir/table"), "rows")
	_, err := u.client.Write(nfsclient.Handle(u.held.File), make([]byte, 1<<20), 4096, true)
	if !errors.Is(err, unix.ENOSPC) {
		t.Errorf("writing past the claim's size: %v", err)
	}
}

func (u upgraded) checkArchive(t *testing.T) {
	same(t, "the archived file", read(t, "archive/db_old_2026-01-02T030405_c-gone/dump"), "kept")
	if _, err := u.client.GetAttr(nfsclient.Handle(u.held.Archived)); !errors.Is(err, unix.ESTALE) {
		t.Errorf("an archived file's handle: %v", err)
	}
	must.OK(t, u.Unarchive(t.Context(), "pvc-gone"))
	same(t, "the restored file", u.content(t, u.held.Archived), "kept")
}
