//go:build linux

package catalog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nestfs/nestfs/nfsserver"
	"github.com/nestfs/nestfs/nfsserver/statefile"
	"github.com/nestfs/nestfs/test/must"
)

var anyone = Root{UID: -1, GID: -1, Mode: 0o2777}

// visit opens the catalog in the working directory, as one run of the server does.
func visit(t *testing.T, do func(*Catalog)) error {
	t.Helper()
	log := slog.New(slog.DiscardHandler)
	server, err := nfsserver.Open(nfsserver.Config{Dir: ".", Logger: log})
	must.OK(t, err)
	defer func() { must.OK(t, server.Shutdown(context.Background())) }()
	c, err := Open(server, false, log)
	if err == nil {
		do(c)
	}
	return err
}

func expect(t *testing.T, c *Catalog, want string) {
	t.Helper()
	var got []string
	for _, v := range c.List() {
		got = append(got, fmt.Sprintf("%s served:%t squash:%t limit:%d", v.Name, v.Served, v.RootSquash, v.limit()))
	}
	if strings.Join(got, ", ") != want {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func write(path, content string) error {
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644))
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must.OK(t, err)
	return string(data)
}

func TestEveryStepCanBeRepeatedAfterACrash(t *testing.T) {
	t.Chdir(t.TempDir())
	ctx, r := t.Context(), Record{Name: "pvc-1", Claim: Claim{Namespace: "ns", Name: "data"}, Size: 9000, Enforce: true}
	must.OK(t, visit(t, func(c *Catalog) {
		must.OK(t, c.save(r), write(".nestfs-work/new-x/volume/half", "")) // it died before the rename
	}))
	must.OK(t, visit(t, func(c *Catalog) {
		expect(t, c, "pvc-1 served:false squash:false limit:9000")
		must.OK(t, c.Create(ctx, r, anyone), write("pvc-1/f", "kept"))
		must.OK(t, c.Create(ctx, r, anyone), c.Forget(ctx, r.Name))
		must.OK(t, c.CreateCopy(ctx, Record{Name: "pvc-2"}, Source{Name: r.Name}, anyone, nil))
		if read(t, "by-claim/ns/data/f")+read(t, "pvc-2/f") != "keptkept" {
			t.Fatal("the data is not there")
		}
		archived := r
		archived.ArchivedAs = "ns_data_x"
		must.OK(t, c.save(archived), os.Rename("pvc-2", ".nestfs-work/trash-x")) // both died halfway
	}))
	must.OK(t, visit(t, func(c *Catalog) {
		must.OK(t, c.Archive(ctx, r.Name, time.Now()), c.Delete(ctx, "pvc-2"), c.Delete(ctx, "pvc-2"))
		expect(t, c, "pvc-1 served:false squash:false limit:9000")
		read(t, "archive/ns_data_x/f")
		must.OK(t, c.Unarchive(ctx, r.Name), c.Unarchive(ctx, r.Name))

		// An archiving that fails leaves the data for the next try.
		must.OK(t, os.Mkdir(c.recordPath(r.Name)+".new", 0o700))
		if err := c.Archive(ctx, r.Name, time.Now()); err == nil {
			t.Fatal("the record was saved")
		}
		must.OK(t, os.Remove(c.recordPath(r.Name)+".new"), c.Forget(ctx, r.Name))
		must.OK(t, c.Archive(ctx, r.Name, time.Now()), c.Unarchive(ctx, r.Name))
		read(t, "pvc-1/f")
		expect(t, c, "pvc-1 served:true squash:false limit:9000")
		must.OK(t, os.Chmod("pvc-1", 0o500), c.Delete(ctx, r.Name))

		sweeping, stop := context.WithTimeout(ctx, time.Minute)
		defer stop()
		go c.Sweep(sweeping)
		for left, _ := filepath.Glob(".nestfs-work/*"); len(left) > 0; left, _ = filepath.Glob(".nestfs-work/*") {
			must.OK(t, sweeping.Err())
			time.Sleep(time.Millisecond)
		}
	}))
}

func TestAGaneshaDirectoryIsAdopted(t *testing.T) {
	t.Chdir(t.TempDir())
	const conf = "NFS_Core_Param {}\nEXPORT { Export_Id=1; Path=/export/pvc-a; Squash=no_root_squash; }\n" +
		"EXPORT { Export_Id=2; Path=/export/pvc-b; Squ"
	must.OK(t, write("vfs.conf", conf), write("nfs-provisioner.identity", "old-id\n"),
		write("projects", "1:/export/pvc-a:4096\n"),
		write("pvc-a/f", ""), write("pvc-b/f", ""), write("pvc-c/f", ""), write("v4recov/f", ""))
	for range 2 {
		must.OK(t, visit(t, func(c *Catalog) {
			expect(t, c, "pvc-a served:true squash:false limit:4096, pvc-b served:true squash:true limit:0, "+
				"pvc-c served:true squash:true limit:0")
			now := read(t, "vfs.conf")
			if c.Identity() != "old-id" || read(t, "vfs.conf.damaged") != conf || strings.Count(now, "EXPORT") != 3 {
				t.Fatalf("identity %q, and vfs.conf:\n%s", c.Identity(), now)
			}
		}))
	}
}

func TestRecordsOnDisk(t *testing.T) {
	t.Chdir(t.TempDir())
	const format1 = `{"format":1,"data":{"name":"pvc-a","claim":{"namespace":"n","name":"c","uid":"u"},` +
		`"size":8192,"enforce":true,"rootSquash":true,"durability":"strict","archive":true,"class":"nestfs",` +
		`"accessModes":["ReadWriteMany"],"mountOptions":["noatime"],"published":true}}` + "\n"
	must.OK(t, write(".nestfs/volumes/pvc-a.json", format1), write("pvc-a/f", ""))
	must.OK(t, write(".nestfs/volumes/pvc-b.json", "{"), write("pvc-b/f", ""))
	must.OK(t, visit(t, func(c *Catalog) {
		expect(t, c, "pvc-a served:true squash:true limit:8192, pvc-b served:true squash:true limit:0")
		must.OK(t, c.Update(t.Context(), "pvc-a", func(*Record) {}))
		if read(t, ".nestfs/volumes/pvc-a.json") != format1 {
			t.Fatal("a record of format 1 did not come back whole")
		}
	}))
	must.OK(t, write(".nestfs/volumes/pvc-c.json", `{"format":2}`))
	if err := visit(t, func(*Catalog) {}); !errors.Is(err, statefile.ErrNewer) {
		t.Fatalf("with a newer record: %v", err)
	}
}

func TestABlockVolumeThatWasCopiedWithoutItsHardLinksKeepsItsWrites(t *testing.T) {
	t.Chdir(t.TempDir())
	ctx, first := t.Context(), Attachment{ID: "1", Node: "n"}
	const image = "pvc-1/" + imageName
	var alias string
	must.OK(t, visit(t, func(c *Catalog) {
		must.OK(t, c.Create(ctx, Record{Name: "pvc-1", Block: true, Size: 4096}, anyone))
		must.OK(t, c.SetAttachments(ctx, "pvc-1", []Attachment{first}))
		alias = c.imageFor("pvc-1", first)
	}))
	must.OK(t, os.Remove(alias), write(alias, "old"), write(image, "old"))
	must.OK(t, visit(t, func(c *Catalog) {
		must.OK(t, write(alias, "new"), c.SetAttachments(ctx, "pvc-1", nil))
		if read(t, image) != "new" {
			t.Fatal("the node's writes went with its attachment")
		}
		must.OK(t, c.SetAttachments(ctx, "pvc-1", []Attachment{first}))
		must.OK(t, os.Remove(image), c.SetAttachments(ctx, "pvc-1", nil))
		if read(t, image) != "new" {
			t.Fatal("the image's last name went with an attachment")
		}
		must.OK(t, os.Remove(image))
		if err := c.Update(ctx, "pvc-1", func(r *Record) { r.Size *= 2 }); err == nil {
			t.Fatal("growing made an empty image in place of a lost one")
		}
	}))
}

func TestAVolumeThatCannotBeOpenedHoldsUpNoOtherAndComesBack(t *testing.T) {
	t.Chdir(t.TempDir())
	must.OK(t, write("pvc-a/f", ""), write("pvc-b/f", ""), write("pvc-c/f", ""), visit(t, func(*Catalog) {}))
	must.OK(t, os.Rename("pvc-a", "a"), os.Symlink("elsewhere", "pvc-a"), os.Rename("pvc-b", "b"))
	must.OK(t, visit(t, func(c *Catalog) {
		expect(t, c, "pvc-a served:false squash:true limit:0, pvc-b served:false squash:true limit:0, "+
			"pvc-c served:true squash:true limit:0")
		if v, _ := c.Get("pvc-a"); !strings.Contains(fmt.Sprint(v.Fault), "does not lead to a directory") {
			t.Fatalf("the fault is %v", v.Fault)
		}
		must.OK(t, os.Rename("a", "elsewhere"), os.Rename("b", "pvc-b"))
		for _, v := range c.List() {
			must.OK(t, c.Reopen(t.Context(), v.Name), c.DeleteUnpublished(t.Context(), v.Name))
		}
		expect(t, c, "pvc-a served:true squash:true limit:0, pvc-b served:true squash:true limit:0, "+
			"pvc-c served:true squash:true limit:0")
	}))
}
