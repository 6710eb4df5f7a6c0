//go:build linux

package main

import (
	"os"
	"strings"
	"testing"

	"github.com/nestfs/nestfs/test/copytest"
	"github.com/nestfs/nestfs/test/must"
)

// inBothVersions runs a test on a server that has version 4, and on one that has not.
func inBothVersions(t *testing.T, test func(*testing.T, *restartable)) {
	for _, version := range []string{"--nfs4=true", "--nfs4=false"} {
		t.Run(version, func(t *testing.T) { test(t, startRestartable(t, version)) })
	}
}

func TestRmRemovesWhatItIsToldAndFollowsNoLink(t *testing.T) {
	inBothVersions(t, func(t *testing.T, s *restartable) {
		copytest.Write(t, s.dir, "kept/d/f", "v/f", "v/g", "v/emptied/d/f")
		must.OK(t, os.Rename(copytest.OddTree(t), s.dir+"/v/tree"), os.Symlink("../kept", s.dir+"/v/link"),
			os.Symlink("../../kept", s.dir+"/v/tree/link2"))
		defer copytest.Unchanged(t, s.dir+"/kept")()
		refuses(t, nil, "pass -r", "rm", s.url("v/tree"))
		refuses(t, nil, "not followed", "rm", "-r", s.url("v/link/"))
		refuses(t, nil, "not followed", "rm", "-r", s.url("v/link/d"))
		refuses(t, nil, "of a directory; check the path", "rm", s.url("v/g/below"))
		refuses(t, nil, "write it without", "rm", "-r", s.url("v/link/../f"))
		refuses(t, nil, "expands no wildcards", "rm", "-f", s.url("v/*"))
		refuses(t, nil, "is not in a claim", "rm", s.url("v/f"), s.dir+"/v/g")
		refuses(t, nil, "no such file", "rm", s.url("v/missing"), s.url("v/f"))
		said := succeed(t, "rm", "-rf", s.url("v/missing"), s.url("v/missing/f"), s.url("v/link"), s.url("v/tree"),
			s.url("v/emptied/."))
		must.Equal(t, "its output", said, "")
		copytest.HasNames(t, s.dir+"/v", "emptied", "g")
		copytest.HasNames(t, s.dir+"/v/emptied")

		out, _ := command("rm", s.url("first"), s.url("second")).CombinedOutput()
		must.Equal(t, "lines of failures", strings.Count(string(out), "no such file or directory\n"), 2)
	})
}

func TestRmReachesADeepPath(t *testing.T) {
	inBothVersions(t, func(t *testing.T, s *restartable) {
		deep := strings.Repeat("d/", 100)
		copytest.Write(t, s.dir, deep+"e/f")
		refuses(t, nil, "pass -r", "rm", s.url(deep+"e"))
		succeed(t, "rm", "-r", s.url(deep+"e"))
		copytest.HasNames(t, s.dir+"/"+deep)
	})
}

func TestEmptyingAVolumeIsDeliberate(t *testing.T) {
	inBothVersions(t, func(t *testing.T, s *restartable) {
		copytest.Write(t, s.dir, "d/f", "g")
		for _, top := range []string{"", ".", "/", "./."} {
			refuses(t, nil, "pass -r --all", "rm", "-rf", s.url(top))
		}
		refuses(t, nil, "pass -r --all", "rm", "--all", s.url(""))
		copytest.HasNames(t, s.dir, ".nestfs", "d", "g")
		succeed(t, "rm", "-r", "--all", s.url(""))
		copytest.HasNames(t, s.dir, ".nestfs")
	})
}

func TestRmMakesRoomInAVolumeThatIsOverItsSize(t *testing.T) {
	dir := t.TempDir()
	copytest.Write(t, dir, "d/e/f")
	must.OK(t, os.WriteFile(dir+"/d/e/large", copytest.Mebibytes(2, "l"), 0o644))
	s, file := startRestartableIn(t, dir, "--size=1Mi"), dir+"/d/e/f"
	refuses(t, nil, "delete files with nestfs du and rm", "cp", file, s.url(""))
	refuses(t, nil, "remove it with nestfs rm", "sync", t.TempDir(), s.url("d/e/large"))
	succeed(t, "rm", "-r", s.url("d"))
	copytest.HasNames(t, dir, ".nestfs")
}
