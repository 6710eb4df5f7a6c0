//go:build linux

package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/nestfs/nestfs/test/copytest"
	"github.com/nestfs/nestfs/test/must"
)

func TestATreeGoesInAndComesOutTheSame(t *testing.T) {
	for _, version := range []string{"--nfs4=true", "--nfs4=false"} {
		t.Run(version, func(t *testing.T) {
			s, tree, out := startRestartable(t, version), copytest.OddTree(t), t.TempDir()
			for range 2 {
				succeed(t, "cp", tree, s.url(""))
				copytest.SameTree(t, s.dir+"/tree", tree)
				succeed(t, "cp", s.url("tree"), out)
				copytest.SameTree(t, out+"/tree", tree)
			}
			succeed(t, "cp", s.url("tree"), s.url("second"))
			copytest.SameTree(t, s.dir+"/second", tree)
			copytest.Pipe(t, copytest.Pipe(t, nil, command("cp", s.url("tree/."), "-")),
				command("cp", "-", s.url("third")))
			copytest.SameTree(t, s.dir+"/third", tree)
		})
	}
}

func TestACopyLandsWhereCpWouldPutIt(t *testing.T) {
	s, here := startRestartable(t), t.TempDir()
	must.OK(t, errors.Join(os.Mkdir(here+"/d", 0o700), os.WriteFile(here+"/d/f", []byte("data"), 0o600)))
	must.OK(t, os.Chmod(s.dir, 0o777))
	for _, c := range [][3]string{
		{"d/f", "", "f"}, {"d/f", "renamed", "renamed"}, {"d", "new", "new/f"}, {"d", "new", "new/d/f"},
		{"d/.", "", "f"}, {"d/", "slash/", "slash/f"},
	} {
		succeed(t, "cp", here+"/"+c[0], s.url(c[1]))
		must.OK(t, os.Remove(s.dir+"/"+c[2]))
	}
	must.Contains(t, copytest.DescribeTree(t, s.dir), `"" drwxrwxrwx`)
	if os.Geteuid() == 0 {
		succeed(t, "cp", here+"/d", s.url(""), "--chown", "7:8")
		must.Contains(t, succeed(t, "ls", s.url("d")), "-rw-------  7:8    4 ")
	}
	refuses(t, nil, "no such directory", "cp", here+"/d/f", s.url("missing/"))
	refuses(t, nil, "no such directory", "cp", here+"/d/f", s.url("missing/a/f"))
	refuses(t, nil, "no such file", "cp", s.url("missing"), here)
	refuses(t, nil, "no such file", "ls", s.url("missing"))
	refuses(t, nil, "a claim needs a colon", "cp", here, "data")
	refuses(t, nil, "needs ./ before it", "cp", here, "data:")
	refuses(t, nil, "use numbers", "cp", here, s.url(""), "--chown", "postgres")
}

func TestACopyCarriesOnAcrossAKill(t *testing.T) {
	s, tree, out := startRestartable(t), copytest.OddTree(t), t.TempDir()
	succeed(t, "cp", tree, s.url(""))
	restart := func() { s.kill(); s.start() }

	// Pipes hold each copy up in the middle of a large file.
	reading := command("cp", s.url("tree/."), "-")
	stream, err := reading.StdoutPipe()
	must.OK(t, errors.Join(err, reading.Start()))
	var archive bytes.Buffer
	_, err = io.CopyN(&archive, stream, 1<<20)
	must.OK(t, err)
	restart()
	_, err = io.Copy(&archive, stream)
	must.OK(t, errors.Join(err, reading.Wait()))

	writing := command("cp", "-", s.url("second"))
	input, err := writing.StdinPipe()
	must.OK(t, errors.Join(err, writing.Start()))
	_, err = io.CopyN(input, &archive, 2<<20)
	must.OK(t, err)
	restart()
	_, err = io.Copy(input, &archive)
	must.OK(t, errors.Join(err, input.Close(), writing.Wait()))
	succeed(t, "cp", s.url("second"), out)
	copytest.SameTree(t, out+"/second", tree)
}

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
		archive := copytest.ArchiveOf(t, tar.Header{Name: name + "/", Typeflag: tar.TypeDir})
		for how, args := range map[string][]string{
			"in":         {"cp", here + "/from/" + name, s.url("to")},
			"in by name": {"cp", here + "/from/" + name, s.url("to/" + name)},
			"out":        {"cp", s.url("from/" + name), here + "/to"},
			"across":     {"cp", s.url("from/" + name), s.url("to")},
			"unpacked":   {"cp", "-", s.url("to")},
			"restored":   {"restore", "--overwrite", s.url("to"), "-"},
		} {
			t.Run(name+" "+how, func(t *testing.T) {
				defer copytest.Unchanged(t, s.dir+"/to")()
				defer copytest.Unchanged(t, here+"/to")()
				refuses(t, archive, want, args...)
			})
		}
	}
}

// asOrdinaryUser returns a command that does not run as root.
func asOrdinaryUser(args ...string) *exec.Cmd {
	cmd := command(args...)
	if os.Geteuid() == 0 {
		cmd.Path = "/proc/self/exe" // the test's own directory is closed to others
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	}
	return cmd
}

func TestAnOrdinaryUserCanRepeatACopyAndIsToldOfOwners(t *testing.T) {
	s, out := startRestartable(t), t.TempDir()
	must.OK(t, errors.Join(os.Chmod(out, 0o777), os.Chmod(filepath.Dir(out), 0o755)))
	must.OK(t, errors.Join(os.Mkdir(s.dir+"/d", 0o755), os.WriteFile(s.dir+"/d/f", nil, 0o644)))
	must.OK(t, os.Chmod(s.dir+"/d", 0o555))
	defer func() { must.OK(t, errors.Join(os.Chmod(s.dir+"/d", 0o755), os.Chmod(out+"/d", 0o755))) }()
	for range 2 {
		copytest.Pipe(t, nil, asOrdinaryUser("cp", s.url("d"), out))
	}
	must.Contains(t, copytest.DescribeTree(t, out), `"/d" dr-xr-xr-x`)
	said, _ := asOrdinaryUser("cp", s.url("d/f"), out, "--chown=7:8").CombinedOutput()
	must.Contains(t, string(said), "only root may change its owner")
}
