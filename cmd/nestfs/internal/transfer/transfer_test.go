//go:build linux

package transfer_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/sides"
	"github.com/nestfs/nestfs/cmd/nestfs/internal/transfer"
	"github.com/nestfs/nestfs/test/copytest"
	"github.com/nestfs/nestfs/test/must"
)

var cp, oneByOne = copier(transfer.DefaultInFlight), copier(1)

// copier goes through package sides, so that each copy has the source and the sink that cp gives it.
func copier(inFlight int) copytest.Copier {
	return func(ctx context.Context, from, to string, in io.Reader, out io.Writer, warn func(string)) error {
		c := sides.Copy{Job: transfer.Job{InFlight: inFlight, Warn: warn}, In: in, Out: out}
		source, fromErr := sides.Parse(from)
		target, toErr := sides.Parse(to)
		if err := cmp.Or(fromErr, toErr); err != nil {
			return err
		}
		return c.Run(ctx, source, target)
	}
}

func TestATreeIsTheSameAfterEachKindOfSide(t *testing.T) {
	for name, c := range map[string]copytest.Copier{"many at once": cp, "one by one": oneByOne} {
		t.Run(name, func(t *testing.T) {
			s, tree, out := copytest.Serve(t, copytest.Options{}), copytest.OddTree(t), t.TempDir()
			c.Succeeds(t, tree, out+"/local")
			c.Succeeds(t, out+"/local", s.URL("served"))
			c.Pipe(t, c.Pipe(t, nil, s.URL("served/."), "-"), "-", out+"/unpacked")
			for _, copied := range []string{out + "/local", s.Dir + "/served", out + "/unpacked"} {
				copytest.SameTree(t, copied, tree)
			}
		})
	}
}

func TestATreeThatIsTooDeepIsRefused(t *testing.T) {
	s := copytest.Serve(t, copytest.Options{})
	must.OK(t, os.MkdirAll(s.Dir+strings.Repeat("/d", 258), 0o755))
	for _, from := range []string{s.Dir + "/d", s.URL("d")} {
		cp.Refuses(t, nil, "more than 256 directories deep", from, "-")
	}
}

func TestACopyThatFailsLeavesNothingUnfinished(t *testing.T) {
	s, here := copytest.Serve(t, copytest.Options{Size: 3 << 20}), t.TempDir()
	must.OK(t, errors.Join(os.MkdirAll(here+"/d/e", 0o755),
		os.WriteFile(here+"/d/e/f", copytest.Mebibytes(4, "n"), 0o644)))
	must.OK(t, errors.Join(os.Mkdir(s.Dir+"/v", 0o755), os.Mkdir(s.Dir+"/v/closed", 0o555)))
	cp.Refuses(t, nil, "no space left", here+"/d", s.URL("v/new"))
	cp.Refuses(t, copytest.HalfOfAFile(t, "closed/f"), "cut short", "-", s.URL("v"))
	copytest.HasNames(t, s.Dir+"/v", "closed")
	copytest.HasNames(t, s.Dir+"/v/closed")
	must.Contains(t, copytest.DescribeTree(t, s.Dir+"/v"), `"/closed" dr-xr-xr-x`)
}

func TestACopySaysWhichFileDidNotFit(t *testing.T) {
	s, file := copytest.Serve(t, copytest.Options{Size: 1 << 20}), t.TempDir()+"/large"
	must.OK(t, os.WriteFile(file, bytes.Repeat([]byte("x"), 3<<20), 0o644))
	cp.Refuses(t, nil, `"large": no space left`, file, s.URL(""))
}
