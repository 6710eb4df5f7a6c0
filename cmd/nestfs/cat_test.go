//go:build linux

package main

import (
	"bytes"
	"os"
	"slices"
	"testing"

	"github.com/nestfs/nestfs/test/copytest"
	"github.com/nestfs/nestfs/test/must"
)

func TestCatPrintsFilesInOrder(t *testing.T) {
	inBothVersions(t, func(t *testing.T, s *restartable) {
		must.OK(t, os.Rename(copytest.OddTree(t), s.dir+"/tree"))
		args, want := []string{"cat"}, []byte(nil)
		for _, name := range []string{"tree/large", "tree/nothing", "tree/hole", "tree/a/b/f", "tree/large"} {
			args, want = append(args, s.url(name)), slices.Concat(want, must.Get(os.ReadFile(s.dir+"/"+name))(t))
		}
		if got := copytest.Pipe(t, nil, command(args...)); !bytes.Equal(got, want) {
			t.Fatalf("it printed %d bytes, and not the %d of the files", len(got), len(want))
		}
		for name, want := range map[string]string{
			"a": "it is a directory", "a/symlink": `a link to "../nowhere"`,
			"fifo": "special file", "x": "no such file",
		} {
			refuses(t, nil, want, "cat", s.url("tree/"+name))
		}
		must.Equal(t, "a pattern", succeed(t, "cat", s.url("tree/[!a]"), s.url("tree/li*")), "-a/b/f")
		got, err := command("cat", s.url("missing"), s.url("tree/a/b/f")).Output()
		if err == nil || string(got) != "a/b/f" {
			t.Errorf("after a missing file it printed %q: %v", got, err)
		}
	})
}
