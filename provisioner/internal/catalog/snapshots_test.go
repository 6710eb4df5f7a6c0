//go:build linux

package catalog

import (
	"errors"
	"path/filepath"
	"testing"
	"time"

	"github.com/nestfs/nestfs/nfsserver"
	"github.com/nestfs/nestfs/nfsserver/statefile"
	"github.com/nestfs/nestfs/test/must"
)

func TestASnapshotDependsOnNothing(t *testing.T) {
	t.Chdir(t.TempDir())
	ctx, r := t.Context(), Record{Name: "pvc-1", Claim: Claim{Namespace: "ns", Name: "data"}, Size: 4096}
	var taken Snapshot
	must.OK(t, visit(t, func(c *Catalog) {
		must.OK(t, c.Create(ctx, r, anyone), write("pvc-1/d/f", "before"), c.Snapshots().Take(ctx, "s", r.Name, "ns/s"))
		must.OK(t, write("pvc-1/d/f", "after"), c.Snapshots().Take(ctx, "s", r.Name, "ns/s"), c.Delete(ctx, r.Name))
		taken, _ = c.Snapshots().Get("s")
		if taken.Used != 8192 || taken.Size != 1<<20 || c.Promised() != 8192 {
			t.Fatalf("a snapshot of more than its volume's size is %+v, and %d are promised", taken, c.Promised())
		}
	}))
	must.OK(t, visit(t, func(c *Catalog) {
		if got, _ := c.Snapshots().Get("s"); !got.Instant.Equal(taken.Instant) || got.Object != "ns/s" {
			t.Fatalf("got %+v, want %+v", got, taken)
		}
		from := Source{Name: "s", IsSnapshot: true}
		must.OK(t, c.CreateCopy(ctx, Record{Name: "pvc-2"}, from, anyone, func(nfsserver.Copied) {
			if err := c.Snapshots().Delete(ctx, "s"); err != errBeingCopied {
				t.Errorf("deleting it during a restore: %v", err)
			}
		}))
		must.OK(t, c.Snapshots().Delete(ctx, "s"), c.Snapshots().Delete(ctx, "s"))
		if got := read(t, "pvc-2/d/f"); got != "before" {
			t.Fatalf("the restored file has %q", got)
		}
		if err := c.CreateCopy(ctx, Record{Name: "pvc-3"}, from, anyone, nil); err != ErrNoSnapshot {
			t.Fatalf("restoring a deleted snapshot: %v", err)
		}
	}))
}

func TestACopyOfAnAttachedBlockVolumeHasOnlyTheImage(t *testing.T) {
	t.Chdir(t.TempDir())
	must.OK(t, visit(t, func(c *Catalog) {
		ctx := t.Context()
		must.OK(t, c.Create(ctx, Record{Name: "pvc-1", Block: true, Size: 4096}, anyone))
		must.OK(t, c.SetAttachments(ctx, "pvc-1", []Attachment{{ID: "1", Node: "n"}}))
		must.OK(t, c.CreateCopy(ctx, Record{Name: "pvc-2", Block: true, Size: 8192},
			Source{Name: "pvc-1"}, anyone, nil))
		files, err := filepath.Glob("pvc-2/*")
		must.OK(t, err)
		if size := len(read(t, "pvc-2/"+imageName)); len(files) != 1 || size != 8192 {
			t.Fatalf("the copy has %v, with an image of %d bytes", files, size)
		}
	}))
}

func TestSnapshotsOnDisk(t *testing.T) {
	t.Chdir(t.TempDir())
	const format1 = `{"format":1,"data":{"name":"a","object":"n/s","claim":{"namespace":"n","name":"c"},` +
		`"block":true,"instant":"2001-02-03T04:05:06Z","size":8192,"used":4096}}`
	must.OK(t, write(".nestfs-snapshots/a/snapshot.json", format1), write(".nestfs-snapshots/a/data/f", ""))
	must.OK(t, write(".nestfs-snapshots/damaged/snapshot.json", "{"), write(".nestfs-snapshots/damaged/data/f", "kept"))
	must.OK(t, visit(t, func(c *Catalog) {
		want := Snapshot{"a", "n/s", Claim{"n", "c", ""}, true, time.Date(2001, 2, 3, 4, 5, 6, 0, time.UTC), 8192, 4096}
		if got, _ := c.Snapshots().Get("a"); got != want {
			t.Fatalf("got %+v, want %+v", got, want)
		}
		must.OK(t, c.CreateCopy(t.Context(), Record{Name: "pvc-1"}, Source{"damaged", true}, anyone, nil))
		read(t, "pvc-1/f")
	}))
	must.OK(t, write(".nestfs-snapshots/a/snapshot.json", `{"format":2}`))
	if err := visit(t, func(*Catalog) {}); !errors.Is(err, statefile.ErrNewer) {
		t.Fatalf("with a newer record: %v", err)
	}
}
