//go:build linux

package main

import (
	"archive/tar"
	"errors"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/must"
)

func TestADirectoryReplacesNoFileOrLink(t *testing.T) {
	s, here := startRestartable(t), t.TempDir()
	for _, top := range []string{s.dir, here} {
		must.OK(t, errors.Join(
			os.MkdirAll(top+"/from/file/d", 0o755), os.MkdirAll(top+"/from/link/d", 0o755),
			os.MkdirAll(top+"/to/real", 0o755), os.WriteFile(top+"/to/file", []byte("precious"), 0o644),
			os.Symlink("real", top+"/to/link"),
		))
	}
	for name, want := range map[string]string{"file": "a file is in the way", "link": "a symbolic link is in the way"} {
		archive := archiveOf(t, tar.Header{Name: name + "/", Typeflag: tar.TypeDir})
		for how, args := range map[string][]string{
			"in":         {"cp", here + "/from/" + name, s.url("to")},
			"in by name": {"cp", here + "/from/" + name, s.url("to/" + name)},
			"out":        {"cp", s.url("from/" + name), here + "/to"},
			"across":     {"cp", s.url("from/" + name), s.url("to")},
			"unpacked":   {"cp", "-", s.url("to")},
			"restored":   {"restore", "--overwrite", s.url("to"), "-"},
		} {
			t.Run(name+" "+how, func(t *testing.T) {
				defer unchanged(t, s.dir+"/to")()
				defer unchanged(t, here+"/to")()
				refuses(t, archive, want, args...)
			})
		}
	}
}

func TestAnArchiveLeavesALinkThatItLeadsThrough(t *testing.T) {
	s := startRestartable(t)
	must.OK(t, errors.Join(os.MkdirAll(s.dir+"/app/releases/1", 0o755), os.Symlink("releases/1", s.dir+"/app/current")))
	defer unchanged(t, s.dir+"/app")()
	refuses(t, archiveOf(t, tar.Header{Name: "current/extra"}), `"current": a symbolic link is in the way`,
		"cp", "-", s.url("app"))
}

func TestAFileReplacesNoDirectoryOrLinkOrSpecialFile(t *testing.T) {
	s, here := startRestartable(t), t.TempDir()
	for _, top := range []string{s.dir, here} {
		must.OK(t, errors.Join(os.MkdirAll(top+"/to/dir", 0o755), os.Symlink("elsewhere", top+"/to/link"),
			unix.Mkfifo(top+"/to/fifo", 0o600)))
		defer unchanged(t, top+"/to")()
	}
	for _, name := range []string{"dir", "link", "fifo"} {
		must.OK(t, errors.Join(os.WriteFile(s.dir+"/"+name, nil, 0o644), os.WriteFile(here+"/"+name, nil, 0o644)))
		refuses(t, nil, "is in the way", "cp", here+"/"+name, s.url("to"))
		refuses(t, nil, "is in the way", "cp", s.url(name), here+"/to")
	}
}

func TestARestoreFromADamagedFileReplacesNothing(t *testing.T) {
	s, backup := startRestartable(t), t.TempDir()+"/backup.tar"
	must.OK(t, errors.Join(os.Mkdir(s.dir+"/v", 0o755), os.WriteFile(s.dir+"/v/a", []byte("precious"), 0o644)))
	whole := archiveOf(t, tar.Header{Name: "a"}, tar.Header{Name: "b"})
	must.OK(t, os.WriteFile(backup, whole[:1024], 0o644))
	check := unchanged(t, s.dir+"/v")
	refuses(t, nil, "cut short", "restore", "--overwrite", "--in-flight=1", s.url("v"), backup)
	check()
	must.OK(t, os.WriteFile(backup, whole, 0o644))
	succeed(t, "restore", "--overwrite", s.url("v"), backup)
	hasContent(t, s.dir+"/v/a", nil)
}

func TestADirectoryIsNotCopiedIntoItselfUnderAnotherName(t *testing.T) {
	s := startRestartable(t, "--size=1Mi")
	must.OK(t, errors.Join(os.MkdirAll(s.dir+"/d/old", 0o755), os.WriteFile(s.dir+"/d/f", []byte("data"), 0o644)))
	alias := "nfs://localhost:" + s.port + "/"
	for name, sides := range map[string][2]string{
		"into a new directory": {s.url("d"), alias + "d/sub"},
		"into an old one":      {s.url("d"), alias + "d/old"},
		"onto itself":          {s.url("d"), alias},
		"its contents":         {s.url("d/."), alias + "d"},
		"from the disk":        {s.dir + "/d", s.url("d/sub")},
		"to the disk":          {s.url("d"), s.dir + "/d/old/sub"},
	} {
		t.Run(name, func(t *testing.T) {
			defer unchanged(t, s.dir+"/d")()
			refuses(t, nil, "onto or into itself", "cp", sides[0], sides[1])
		})
	}
	succeed(t, "cp", s.url("d"), alias+"beside")
	sameTree(t, s.dir+"/beside", s.dir+"/d")
}

func TestACopyStopsWhereItsSourceLeadsToTheServedDirectory(t *testing.T) {
	above := t.TempDir()
	must.OK(t, os.MkdirAll(above+"/served/in", 0o755))
	s := startRestartableIn(t, above+"/served", "--size=1Mi")
	refuses(t, nil, "onto or into itself", "cp", above, s.url("in"))
}
