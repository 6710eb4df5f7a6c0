//go:build linux

package catalog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver"
	"github.com/nestfs/nestfs/nfsserver/nfsclient"
	"github.com/nestfs/nestfs/test/must"
)

func TestAReadOnlyExportIsObeyedAtAdoptionAndNamedAfterIt(t *testing.T) {
	t.Chdir(t.TempDir())
	must.OK(t, write("pvc-early/f", ""), visit(t, func(*Catalog) {}))
	must.OK(t, write("pvc-late/f", ""), write("vfs.conf", `NFS_Core_Param {}
		EXPORT_DEFAULTS { Access_Type = RO; Squash = None; }
		EXPORT { Export_Id=1; Path=/export/pvc-early; }
		EXPORT { Export_Id=2; Path=/export/pvc-late; }
		EXPORT { Export_Id=3; Path=/export/shares/media; }
		EXPORT { Export_Id=4; Path=/export/archive; }`))
	must.OK(t, unix.Chmod("pvc-early", 0o777))

	server, err := nfsserver.Open(nfsserver.Config{Dir: ".", Logger: slog.New(slog.DiscardHandler)})
	must.OK(t, err)
	defer func() { must.OK(t, server.Shutdown(context.Background())) }()
	var log strings.Builder
	c, err := Open(server, false, slog.New(slog.NewTextHandler(&log, nil)))
	must.OK(t, err)
	for _, want := range []string{
		`volume=pvc-early ignored="Access_Type, so the volume is writable"`,
		"the EXPORT of /export/shares/media", "the EXPORT of /export/archive",
	} {
		if !strings.Contains(log.String(), want) {
			t.Errorf("no %q in:\n%s", want, &log)
		}
	}

	port, err := server.Listen(nfsserver.NFS, "127.0.0.1", 0)
	must.OK(t, err)
	client, err := nfsclient.Dial(t.Context(), fmt.Sprint("127.0.0.1:", port), 0)
	must.OK(t, err)
	defer client.Close()
	create := func(volume string) error {
		root, err := client.Mount(ExportPath(volume))
		must.OK(t, err)
		_, err = client.Create(root, "new", nfsclient.Settings{}, true)
		return err
	}
	must.OK(t, create("pvc-early"))
	if err := create("pvc-late"); !errors.Is(err, unix.EROFS) {
		t.Fatalf("writing to a read-only export gave %v", err)
	}
	must.OK(t, c.Update(t.Context(), "pvc-late", func(r *Record) { r.ReadOnly = false }), create("pvc-late"))
}
