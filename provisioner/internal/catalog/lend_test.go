//go:build linux

package catalog

import (
	"path/filepath"
	"testing"

	"github.com/nestfs/nestfs/test/must"
)

func TestALentImageIsNeitherAttachedNorDeleted(t *testing.T) {
	t.Chdir(t.TempDir())
	ctx, r := t.Context(), Record{Name: "pvc-1", Block: true, Size: 1 << 20}
	attachments := []Attachment{{ID: "attachment", Node: "node1"}}
	must.OK(t, visit(t, func(c *Catalog) {
		must.OK(t, c.Create(ctx, r, anyone))
		_, end, err := c.Lend(ctx, r.Name)
		must.OK(t, err)
		same(t, "it is lent", c.IsLentOrCopied(r.Name), true)
		same(t, "deleting it", c.Delete(ctx, r.Name), errBeingCopied)
		if err := c.SetAttachments(ctx, r.Name, attachments); err == nil {
			t.Fatal("a lent image was attached")
		}
		end()
		must.OK(t, c.SetAttachments(ctx, r.Name, attachments))
		if _, _, err := c.Lend(ctx, r.Name); err == nil {
			t.Fatal("an attached image was lent")
		}
	}))
}

func TestALentCopyStaysAsItWasAndGoesWithTheLoan(t *testing.T) {
	t.Chdir(t.TempDir())
	ctx, r := t.Context(), Record{Name: "pvc-1"}
	copies := func() []string {
		found, err := filepath.Glob(".nestfs-work/new-*/volume/f")
		must.OK(t, err)
		return found
	}
	must.OK(t, visit(t, func(c *Catalog) {
		must.OK(t, c.Create(ctx, r, anyone), write("pvc-1/f", "before"))
		_, end, err := c.LendCopy(ctx, r.Name)
		must.OK(t, err, write("pvc-1/f", "after"), c.Delete(ctx, r.Name))
		same(t, "the copy", read(t, copies()[0]), "before")
		end()
		same(t, "copies that are left", len(copies()), 0)
	}))
}
