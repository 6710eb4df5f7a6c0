//go:build linux

package sides

import (
	"fmt"
	"os"
	"testing"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/transfer"
	"github.com/nestfs/nestfs/test/copytest"
	"github.com/nestfs/nestfs/test/must"
)

func copyAll(t *testing.T, c *Copy, texts ...string) error {
	var all []Side
	for _, text := range texts {
		all = append(all, must.Get(Parse(text))(t))
	}
	c.Job.InFlight = transfer.DefaultInFlight
	return c.RunAll(t.Context(), all[:len(all)-1], all[len(all)-1])
}

// A server lets 32 connections open its volumes.
func TestTheSourcesInAClaimShareAConnectionAndAProgressLine(t *testing.T) {
	claims, live, _ := serveClaim(t, "")
	for i := range 40 {
		must.OK(t, os.Mkdir(fmt.Sprint(live, "/d", i), 0o755))
	}
	lines := 0
	c := Copy{Claims: claims, MakePath: true, Watch: func() func() { return func() { lines++ } }}
	must.OK(t, copyAll(t, &c, "data:d*", "data:into/here"))
	must.Equal(t, "directories", len(must.Get(os.ReadDir(live+"/into/here"))(t)), 40)
	must.Equal(t, "progress lines", lines, 1)
}

func TestSeveralSourcesLeaveABlockClaimAlone(t *testing.T) {
	claims, live, _ := serveClaim(t, "image")
	t.Chdir(t.TempDir())
	must.OK(t, os.WriteFile("a", nil, 0o644), os.WriteFile("b", nil, 0o644))
	must.OK(t, os.WriteFile(live+"/image", []byte("precious"), 0o644))
	must.Contains(t, fmt.Sprint(copyAll(t, &Copy{Claims: claims, MakePath: true}, "a", "b", "data:")), "takes one file")
	copytest.HasContent(t, live+"/image", []byte("precious"))
}

func TestALocalNameThatReadsAsAClaimGetsItsForm(t *testing.T) {
	claims, _, _ := serveClaim(t, "")
	t.Chdir(t.TempDir())
	must.OK(t, os.WriteFile("10:30.log", nil, 0o644))
	must.Contains(t, fmt.Sprint(copyAll(t, &Copy{Claims: claims}, "10:30.log", "data:")), "write ./10:30.log")
}
