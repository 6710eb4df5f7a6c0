//go:build linux

package sides

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"testing"
	"time"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/transfer"
	"github.com/nestfs/nestfs/test/copytest"
	"github.com/nestfs/nestfs/test/must"
)

// copier runs a Copy that change has seen first.
func copier(change func(*Copy)) copytest.Copier {
	return func(ctx context.Context, from, to string, in io.Reader, out io.Writer, warn func(string)) error {
		c := Copy{In: in, Out: out}
		c.Job.InFlight, c.Job.Warn = transfer.DefaultInFlight, warn
		change(&c)
		source, fromErr := Parse(from)
		target, toErr := Parse(to)
		if err := cmp.Or(fromErr, toErr); err != nil {
			return err
		}
		return c.Run(ctx, source, target)
	}
}

var cp = copier(func(*Copy) {})

func TestARestoreMakesADirectoryThatIsMissing(t *testing.T) {
	s := copytest.Serve(t, copytest.Options{})
	restore := copier(func(c *Copy) { c.Restoring, c.MustBeEmpty = true, true })
	restore.Pipe(t, copytest.ArchiveOf(t, tar.Header{Name: "f"}), "-", s.URL("new"))
	copytest.HasNames(t, s.Dir+"/new", "f")
}

func TestARestoreNeedsAnEmptyDirectoryAndGivesItItsMode(t *testing.T) {
	s := copytest.Serve(t, copytest.Options{})
	restore := copier(func(c *Copy) { c.Restoring, c.MustBeEmpty = true, true })
	must.OK(t, os.Mkdir(s.Dir+"/restored", 0o700), os.Mkdir(s.Dir+"/copied", 0o700))
	archive := copytest.ArchiveOf(t, tar.Header{Name: ".", Typeflag: tar.TypeDir, Mode: 0o751}, tar.Header{Name: "f"})
	restore.Pipe(t, archive, "-", s.URL("restored"))
	cp.Pipe(t, archive, "-", s.URL("copied"))
	must.Contains(t, copytest.DescribeTree(t, s.Dir), `"/restored" drwxr-x--x`, `"/copied" drwx------`)
	restore.Refuses(t, archive, "not empty", "-", s.URL("restored"))
}

func TestACopyNeverDestroysItsSourceOrWhatItFailsToReplace(t *testing.T) {
	s, tree := copytest.Serve(t, copytest.Options{Size: 8 << 20}), copytest.OddTree(t)
	cp.Succeeds(t, tree, s.URL(""))
	for _, to := range []string{"", "tree/a", "tree/new"} {
		cp.Refuses(t, nil, "onto or into itself", s.URL("tree"), s.URL(to))
	}
	cp.Refuses(t, nil, "onto or into itself", s.URL("tree/large"), s.URL("tree"))
	cp.Succeeds(t, s.URL("tree/sparse"), s.Dir+"/tree")
	cp.Succeeds(t, s.Dir+"/tree/sparse", s.URL("tree"))
	tooLarge := t.TempDir() + "/f"
	must.OK(t, os.WriteFile(tooLarge, bytes.Repeat([]byte("x"), 9<<20), 0o644))
	cp.Refuses(t, nil, "no space left", tooLarge, s.URL("tree/large"))
	cp.Refuses(t, nil, "a link or a special file", tooLarge, s.URL("tree/a/symlink"))
	cp.Refuses(t, nil, "a link or a special file", s.URL("tree/large"), tree+"/fifo")
	cp.Refuses(t, nil, "not a directory", s.URL("tree/a/symlink/."), t.TempDir())
	for _, top := range []string{tree, s.Dir + "/tree"} {
		must.OK(t, os.Chtimes(top, time.Time{}, time.Unix(1e9, 0)))
	}
	copytest.SameTree(t, s.Dir+"/tree", tree)
}

func TestADirectoryIsNotCopiedIntoItselfUnderAnotherName(t *testing.T) {
	s := copytest.Serve(t, copytest.Options{Size: 1 << 20})
	must.OK(t, errors.Join(os.MkdirAll(s.Dir+"/d/old", 0o755), os.WriteFile(s.Dir+"/d/f", []byte("data"), 0o644)))
	alias := "nfs://localhost:" + s.Port + "/"
	for name, sides := range map[string][2]string{
		"into a new directory": {s.URL("d"), alias + "d/sub"},
		"into an old one":      {s.URL("d"), alias + "d/old"},
		"onto itself":          {s.URL("d"), alias},
		"its contents":         {s.URL("d/."), alias + "d"},
		"from the disk":        {s.Dir + "/d", s.URL("d/sub")},
		"to the disk":          {s.URL("d"), s.Dir + "/d/old/sub"},
	} {
		t.Run(name, func(t *testing.T) {
			defer copytest.Unchanged(t, s.Dir+"/d")()
			cp.Refuses(t, nil, "onto or into itself", sides[0], sides[1])
		})
	}
	cp.Succeeds(t, s.URL("d"), alias+"beside")
	copytest.SameTree(t, s.Dir+"/beside", s.Dir+"/d")
}

func TestACopyStopsWhereItsSourceLeadsToTheServedDirectory(t *testing.T) {
	above := t.TempDir()
	must.OK(t, os.MkdirAll(above+"/served/in", 0o755))
	s := copytest.Serve(t, copytest.Options{Dir: above + "/served", Size: 1 << 20})
	cp.Refuses(t, nil, "onto or into itself", above, s.URL("in"))
}
