//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/nestfs/nestfs/test/copytest"
	"github.com/nestfs/nestfs/test/must"
)

func TestSeveralSourcesGoIntoADirectory(t *testing.T) {
	s, here := startRestartable(t), t.TempDir()
	copytest.Write(t, here, "a.xml", "b.xml", "d/a.xml", "e/f")
	must.OK(t, os.Mkdir(s.dir+"/to", 0o755), os.Symlink("a.xml", here+"/link"))
	succeed(t, "cp", here+"/a.xml", here+"/b.xml", here+"/link", here+"/d", here+"/e/.", s.url("to"))
	copytest.HasNames(t, s.dir+"/to", "a.xml", "b.xml", "d", "f", "link")
	for _, name := range []string{"a.xml", "b.xml", "d/a.xml"} {
		copytest.HasContent(t, s.dir+"/to/"+name, []byte(name))
	}
	must.Equal(t, "the link", must.Get(os.Readlink(s.dir+"/to/link"))(t), "a.xml")

	archive := copytest.Pipe(t, nil, command("cp", s.url("to/b.xml"), s.url("to/d"), "-"))
	copytest.Pipe(t, archive, command("cp", "-", s.url("unpacked")))
	copytest.HasNames(t, s.dir+"/unpacked", "b.xml", "d")

	defer copytest.Unchanged(t, s.dir+"/to")()
	a, b := here+"/d/a.xml", here+"/b.xml"
	refuses(t, nil, "that is not a directory", "cp", a, b, s.url("to/f"))
	refuses(t, nil, "pass --mkpath", "cp", a, b, s.url("to/new"))
	refuses(t, nil, "typo\": no such file", "cp", a, here+"/d/typo", s.url("to"))
	refuses(t, nil, "would have the same name", "cp", a, here+"/a.xml", s.url("to"))
	refuses(t, nil, "the only source", "cp", a, "-", s.url("to"))
	refuses(t, nil, "onto or into itself", "cp", a, s.url("to/b.xml"), s.url("to"))
}

func TestAHardLinkBetweenSourcesIsKept(t *testing.T) {
	s, here, out := startRestartable(t), t.TempDir(), t.TempDir()
	copytest.Write(t, here, "a/x", "b/x")
	must.OK(t, os.Link(here+"/a/x", here+"/b/y"))
	succeed(t, "cp", here+"/a", here+"/b", s.url("apart"), "--mkpath")
	copytest.SameContents(t, s.dir+"/apart", here)
	succeed(t, "cp", s.url("apart/*"), out)
	copytest.SameContents(t, out, here)

	succeed(t, "cp", here+"/a/.", here+"/b/x", here+"/b/y", s.url("merged"), "--mkpath")
	copytest.HasContent(t, s.dir+"/merged/x", []byte("b/x"))
	copytest.HasContent(t, s.dir+"/merged/y", []byte("a/x"))
}

func TestALocalPathLeavesALinkByItsRealParent(t *testing.T) {
	s, here := startRestartable(t), t.TempDir()
	copytest.Write(t, here, "far/in/f", "far/d/right", "far/f", "d/wrong", "f", "g")
	must.OK(t, os.Symlink("far/in", here+"/link"))
	far := here + "/link/.."
	succeed(t, "cp", here+"/g", far+"/f", far+"/d", s.url("to"), "--mkpath")
	copytest.HasContent(t, s.dir+"/to/f", []byte("far/f"))
	copytest.HasNames(t, s.dir+"/to/d", "right")
	succeed(t, "cp", far, s.url("to"))
	copytest.HasNames(t, s.dir+"/to", "d", "f", "g", "in")

	defer copytest.Unchanged(t, here+"/d")()
	succeed(t, "sync", s.url("to/in"), far+"/d", "--delete")
	copytest.HasNames(t, here+"/far/d", "f")
	refuses(t, nil, "no such file", "sync", s.url("to/in"), here+"/typo/../d", "--delete")
}

func TestMoreSourcesThanDescriptorsAreCopied(t *testing.T) {
	s, here := startRestartable(t), t.TempDir()
	for i := range 200 {
		copytest.Write(t, here, fmt.Sprint(i, ".xml"))
	}
	cmd := command("cp", "--in-flight=4", "--mkpath", s.url("to"))
	limited := exec.Command("sh", append([]string{"-c", `ulimit -n 64; exec "$0" "$1" *.xml "$2" "$3" "$4"`},
		cmd.Args...)...)
	limited.Dir, limited.Env = here, cmd.Env
	copytest.Pipe(t, nil, limited)
	must.Equal(t, "files", len(must.Get(os.ReadDir(s.dir+"/to"))(t)), 200)
}

func TestWildcardsThatNoShellHasExpandedMatch(t *testing.T) {
	s := startRestartable(t)
	copytest.Write(t, s.dir+"/logs", "a.log", "b.log", ".hidden.log", "c.txt", "old.log/d", "[a].log")
	for pattern, want := range map[string][]string{
		"*.log":    {"[a].log", "a.log", "b.log", "old.log"},
		".*":       {".hidden.log"},
		"[!a].???": {"b.log", "c.txt"},
		"[a].log":  {"[a].log"},
	} {
		out := t.TempDir()
		succeed(t, "cp", s.url("logs/"+pattern), out)
		copytest.HasNames(t, out, want...)
	}
	succeed(t, "cp", s.dir+"/logs/?.log", s.url("in"), "--mkpath")
	copytest.HasNames(t, s.dir+"/in", "a.log", "b.log")
	refuses(t, nil, "or matches it", "cp", s.url("logs/*.gz"), t.TempDir())
	refuses(t, nil, "no such file", "cp", s.url("typo/*"), t.TempDir())
	refuses(t, nil, "only the last name", "cp", s.url("*/a.log"), t.TempDir())
	refuses(t, nil, "only the last name", "cp", s.url("logs/*/"), t.TempDir())
}

func TestMissingDirectoriesAreMadeOnlyOnRequest(t *testing.T) {
	s, here := startRestartable(t), t.TempDir()
	copytest.Write(t, here, "f")
	must.OK(t, os.Mkdir(s.dir+"/v", 0o755))
	check := copytest.Unchanged(t, s.dir+"/v")
	refuses(t, nil, "v/etc/app: there is no such directory; check its name, or pass --mkpath to make it",
		"cp", here+"/f", s.url("v/etc/app/f"))
	refuses(t, nil, "no such file", "cp", here+"/typo", s.url("v/etc/app/f"), "--mkpath")
	check()
	for to, lands := range map[string]string{"a/b/g": "a/b/g", "a/c/d/": "a/c/d/f", "e/.": "e/f", "g": "g"} {
		for range 2 {
			succeed(t, "cp", here+"/f", s.url("v/"+to), "--mkpath")
			succeed(t, "cp", s.url("v/"+lands), here+"/"+to, "--mkpath")
		}
		copytest.HasContent(t, s.dir+"/v/"+lands, []byte("f"))
		copytest.HasContent(t, here+"/"+lands, []byte("f"))
	}
	must.OK(t, os.Symlink("a", s.dir+"/v/link"))
	refuses(t, nil, "a file is in the way", "cp", here+"/f", s.url("v/g/f"), "--mkpath")
	refuses(t, nil, "a symbolic link is in the way", "cp", here+"/f", s.url("v/link/new/f"), "--mkpath")
	if os.Geteuid() == 0 {
		succeed(t, "cp", here+"/f", s.url("v/a/owned/f"), "--mkpath", "--chown=7:8")
		must.Contains(t, copytest.DescribeTree(t, s.dir+"/v"), `"/a/owned" drwxr-xr-x 7:8`, `"/a" drwxr-xr-x 0:0`)
	}
}

func TestTheHabitsOfCpWorkOrGetTheRightForm(t *testing.T) {
	s, tree := startRestartable(t), t.TempDir()
	copytest.Write(t, tree, "d/f")
	for _, flag := range []string{"-r", "-R", "-a", "-rfp", "--recursive"} {
		succeed(t, "cp", flag, tree, s.url(flag))
		copytest.SameTree(t, s.dir+"/"+flag, tree)
	}
	refuses(t, nil, "as in cp FILE CLAIM:", "cp", "data:f")
	refuses(t, nil, "a claim needs a colon", "cp", "a.xml", "b.xml", "data")
}
