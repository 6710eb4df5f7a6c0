//go:build linux

package main

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/must"
)

func TestATreeGoesInAndComesOutTheSame(t *testing.T) {
	for _, version := range []string{"--nfs4=true", "--nfs4=false"} {
		t.Run(version, func(t *testing.T) {
			s, tree, out := startRestartable(t, version), oddTree(t), t.TempDir()
			for range 2 {
				succeed(t, "cp", tree, s.url(""))
				sameTree(t, s.dir+"/tree", tree)
				succeed(t, "cp", s.url("tree"), out)
				sameTree(t, out+"/tree", tree)
			}
			succeed(t, "cp", s.url("tree"), s.url("second"))
			sameTree(t, s.dir+"/second", tree)
			pipe(t, pipe(t, nil, command("cp", s.url("tree/."), "-")), command("cp", "-", s.url("third")))
			sameTree(t, s.dir+"/third", tree)
		})
	}
}

func TestGNUTarReadsAndWritesOurStreams(t *testing.T) {
	needProgram(t, "GNU tar", "tar", "--version")
	s, tree, out := startRestartable(t), oddTree(t), t.TempDir()
	hasXattrs := unix.Setxattr(tree+"/sparse", "user.a=b", []byte("\x00value"), 0) == nil
	pipe(t, pipe(t, nil, exec.Command("tar", "-czS", "--xattrs", "--format=posix", "-C", tree, ".")),
		command("cp", "-", s.url("tree")))
	sameTree(t, s.dir+"/tree", tree)
	archive := pipe(t, nil, command("cp", s.url("tree"), "-"))
	if len(archive) > 4<<20 {
		t.Fatalf("the archive has %d bytes, and so the holes too", len(archive))
	}
	pipe(t, archive, exec.Command("tar", "-xp", "--xattrs", "-C", out))
	sameTree(t, out+"/tree", tree)
	if size, err := unix.Getxattr(out+"/tree/sparse", "user.a=b", nil); hasXattrs && size != 6 {
		t.Fatalf("the attribute has %d bytes: %v", size, err)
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
	contains(t, describeTree(t, s.dir), `"" drwxrwxrwx`)
	if os.Geteuid() == 0 {
		succeed(t, "cp", here+"/d", s.url(""), "--chown", "7:8")
		contains(t, succeed(t, "ls", s.url("d")), "-rw-------  7:8    4 ")
	}
	refuses(t, nil, "no such directory", "cp", here+"/d/f", s.url("missing/"))
	refuses(t, nil, "no such file", "cp", here+"/d/f", s.url("missing/a/f"))
	refuses(t, nil, "no such file", "cp", s.url("missing"), here)
	refuses(t, nil, "no such file", "ls", s.url("missing"))
	refuses(t, nil, "a claim needs a colon", "cp", here, "data")
	refuses(t, nil, "needs ./ before it", "cp", here, "data:")
	refuses(t, nil, "use numbers", "cp", here, s.url(""), "--chown", "postgres")
}

func TestACopyCarriesOnAcrossAKill(t *testing.T) {
	s, tree, out := startRestartable(t), oddTree(t), t.TempDir()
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
	sameTree(t, out+"/second", tree)
}
