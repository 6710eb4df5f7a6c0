//go:build linux

package mount

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"

	gonfs "github.com/willscott/go-nfs"

	"github.com/nestfs/nestfs/nfsserver/internal/export"
	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/internal/volume"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
	"github.com/nestfs/nestfs/test/must"
)

func ask(exports *export.Table, procedure gonfs.MountProcedure, path string) (xdr.Decoder, error) {
	var args xdr.Encoder
	args.Text(path)
	c := &rpc.Call{Version: 3, Procedure: uint32(procedure), Args: xdr.NewDecoder(args.Buf)}
	err := New(exports, slog.New(slog.DiscardHandler)).Serve(c)
	return xdr.NewDecoder(c.Reply.Buf), err
}

func TestOnlyADirectoryInAnExportCanBeMounted(t *testing.T) {
	dir := t.TempDir()
	must.OK(t, os.Mkdir(dir+"/d", 0o755), os.WriteFile(dir+"/f", nil, 0o644), os.Symlink("d", dir+"/l"))
	pool, err := volume.NewPool()
	must.OK(t, err)
	defer pool.Close()
	v, err := pool.Open(volume.Config{Dir: dir, Durability: volume.None})
	must.OK(t, err)
	defer v.Close()
	var exports export.Table
	e := &export.Export{ID: export.ID{1}, Path: "/export/a", Name: func() string { return "a" }, Volume: v}
	must.OK(t, exports.Add(e))
	d, _, err := e.As(volume.Cred{}, nil).Lookup(inode.Root, "d")
	must.OK(t, err)

	granted := func(ref inode.Ref) []byte {
		handle := e.Handle(ref)
		reply := xdr.Encoder{Buf: make([]byte, 4)}
		reply.Opaque(handle[:])
		reply.Uint32s(1, 1) // one flavor, AUTH_SYS
		return reply.Buf
	}
	noEnt, notDir := []byte{0, 0, 0, 2}, []byte{0, 0, 0, 20}
	for path, want := range map[string][]byte{
		"/export/a": granted(inode.Root), "/export/a/d/": granted(d.Ref),
		"/export": noEnt, "/export/a/..": noEnt, "/export/a/none": noEnt,
		"/export/a/f": notDir, "/export/a/l": notDir,
	} {
		if reply, err := ask(&exports, gonfs.MountProcMount, path); !bytes.Equal(reply.Rest(), want) {
			t.Errorf("%s: got %x, %v; want %x", path, reply.Rest(), err, want)
		}
	}
	long := strings.Repeat("/", gonfs.MntPathLen+1)
	if _, err := ask(&exports, gonfs.MountProcMount, long); err != xdr.ErrMalformed {
		t.Errorf("a path that is too long: %v", err)
	}
}

func TestOnlyTheFirstListedExportsAreShown(t *testing.T) {
	var exports export.Table
	for i := range byte(10) {
		must.OK(t, exports.Add(&export.Export{ID: export.ID{i}, Path: fmt.Sprint("/", i), Listed: i != 1}))
	}
	reply, err := ask(&exports, gonfs.MountProcExport, "")
	var paths []string
	for reply.Bool() {
		paths = append(paths, reply.Text(gonfs.MntPathLen))
		reply.Bool() // its groups
	}
	must.OK(t, err, reply.Err())
	if got := fmt.Sprint(paths); got != "[/0 /2 /3 /4 /5 /6 /7]" {
		t.Errorf("got %s", got)
	}
}
