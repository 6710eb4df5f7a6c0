//go:build linux

package transfer

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/copytest"
	"github.com/nestfs/nestfs/cmd/nestfs/internal/redial"
	"github.com/nestfs/nestfs/test/must"
)

var cp, oneByOne = copier(DefaultInFlight), copier(1)

// copier copies a side into a directory that exists, and otherwise to the destination's name.
func copier(inFlight int) copytest.Copier {
	return func(ctx context.Context, from, to string, in io.Reader, out io.Writer, warn func(string)) error {
		job := &Job{InFlight: inFlight, Warn: warn}
		tree, sink, name, isDir := job.FromTar(in), job.ToTar(out), from[strings.LastIndex(from, "/")+1:], true
		var source Place
		if from != "-" {
			var err error
			if source, err = placeOf(ctx, job, from); err != nil {
				return err
			}
			defer source.Close()
			isDir = source.Name == "."
		}
		if to != "-" {
			target, err := placeOf(ctx, job, to)
			if err != nil {
				return err
			}
			defer target.Close()
			isNew := target.Name != "."
			if isNew && isDir {
				name = "."
			} else if isNew {
				name, target = target.Name, target.Parent()
			}
			if sink, err = job.Into(target, isNew && isDir); err != nil {
				return err
			}
		}
		if from != "-" {
			tree = source.Source(name)
		}
		return job.Copy(ctx, tree, sink)
	}
}

// placeOf opens a local path or a URL. A server's session ends with ctx.
func placeOf(ctx context.Context, job *Job, at string) (Place, error) {
	rest, isURL := strings.CutPrefix(at, "nfs://")
	if !isURL {
		return job.Local(at)
	}
	address, within, _ := strings.Cut(rest, "/")
	session, err := redial.Connect(ctx, func(context.Context) (net.Conn, error) { return net.Dial("tcp", address) })
	if err != nil {
		return Place{}, err
	}
	return job.Remote(session, within)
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
	must.OK(t, os.MkdirAll(s.Dir+strings.Repeat("/d", maxDepth+2), 0o755))
	for _, from := range []string{s.Dir + "/d", s.URL("d")} {
		cp.Refuses(t, nil, errTooDeep.Error(), from, "-")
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
	copytest.Contains(t, copytest.DescribeTree(t, s.Dir+"/v"), `"/closed" dr-xr-xr-x`)
}

func TestACopySaysWhichFileDidNotFit(t *testing.T) {
	s, file := copytest.Serve(t, copytest.Options{Size: 1 << 20}), t.TempDir()+"/large"
	must.OK(t, os.WriteFile(file, bytes.Repeat([]byte("x"), 3<<20), 0o644))
	cp.Refuses(t, nil, `"large": no space left`, file, s.URL(""))
}
