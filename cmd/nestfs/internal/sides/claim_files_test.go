//go:build linux

package sides

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/transfer"
	"github.com/nestfs/nestfs/test/copytest"
	"github.com/nestfs/nestfs/test/must"
)

func remote(t *testing.T, texts ...string) []Side { return must.Get(ParseRemote(texts))(t) }

func TestAClaimIsSyncedReadAndEmptied(t *testing.T) {
	claims, live, _ := serveClaim(t, "")
	tree := copytest.OddTree(t)
	c := Copy{Claims: claims, Job: transfer.Job{InFlight: 4, Warn: func(loss string) { t.Error(loss) }}}
	must.OK(t, must.ErrOf(c.Sync(t.Context(), must.Get(Parse(tree))(t), remote(t, "data:")[0], transfer.SyncOptions{})))
	copytest.SameContents(t, live, tree)

	var out strings.Builder
	must.OK(t, claims.Cat(t.Context(), remote(t, "data:-", "data:link", "shop/data:-"), &out)...)
	must.Equal(t, "what cat printed", out.String(), "-a/b/f-")

	remove := func(r Removal, texts ...string) error {
		return errors.Join(claims.Remove(t.Context(), remote(t, texts...), r, c.Job.Warn)...)
	}
	must.Contains(t, fmt.Sprint(remove(Removal{Recursive: true, Force: true}, "data:", "other:f", "data:a")),
		"pass -r --all", "there is no claim shop/other")
	must.Equal(t, "a is there", strings.Contains(copytest.DescribeTree(t, live), `"/a"`), false)
	must.OK(t, remove(Removal{Recursive: true, All: true}, "data:"))
	copytest.HasNames(t, live)
}

func TestABlockClaimHasNoFilesToSyncOrRemove(t *testing.T) {
	claims, live, _ := serveClaim(t, "image")
	defer copytest.Unchanged(t, live)()
	c, claim := Copy{Claims: claims}, remote(t, "data:")
	_, err := c.Sync(t.Context(), must.Get(Parse(t.TempDir()))(t), claim[0], transfer.SyncOptions{Delete: true})
	must.Contains(t, fmt.Sprint(err), "copies it whole")
	failures := claims.Remove(t.Context(), claim, Removal{Recursive: true, All: true}, nil)
	must.Contains(t, fmt.Sprint(failures), "no files to remove")
}
