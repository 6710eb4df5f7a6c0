//go:build linux

package main

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/nestfs/nestfs/test/must"
)

func archiveOf(t *testing.T, headers ...tar.Header) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, h := range headers {
		h.Mode = cmp.Or(h.Mode, 0o755)
		must.OK(t, w.WriteHeader(&h))
	}
	must.OK(t, w.Close())
	return out.Bytes()
}

func TestNothingLeadsOutsideTheDestination(t *testing.T) {
	s := startRestartable(t)
	must.OK(t, errors.Join(os.Mkdir(s.dir+"/outside", 0o777), os.WriteFile(s.dir+"/outside/secret", nil, 0o600)))
	before := describeTree(t, s.dir+"/outside")
	toOutside := tar.Header{Name: "l", Typeflag: tar.TypeSymlink, Linkname: "../outside"}
	toSecret := tar.Header{Name: "l", Typeflag: tar.TypeSymlink, Linkname: "../outside/secret"}
	hardLink := func(to string) tar.Header { return tar.Header{Name: "h", Typeflag: tar.TypeLink, Linkname: to} }
	into := []string{"cp", "-", s.url("in")}
	refuses(t, archiveOf(t, tar.Header{Name: "../outside/f"}), "leads outside", into...)
	refuses(t, archiveOf(t, hardLink("../outside/secret")), "leads outside", into...)
	refuses(t, archiveOf(t, toOutside, hardLink("l/secret")), "of which it is a hard link", into...)
	pipe(t, archiveOf(t, toSecret, tar.Header{Name: "l"}, tar.Header{Name: "/outside/f"}), command(into...))
	refuses(t, archiveOf(t, toOutside, tar.Header{Name: "l/f"}), "links are not followed", into...)

	// The local destination has links where the volume has a directory and a file.
	must.OK(t, errors.Join(os.Remove(s.dir+"/in/l"), os.Mkdir(s.dir+"/in/l", 0o755),
		os.WriteFile(s.dir+"/in/l/f", nil, 0o600)))
	out := s.dir + "/out"
	must.OK(t, errors.Join(os.Mkdir(out, 0o755), os.Symlink("../outside", out+"/l"), os.Mkdir(out+"/outside", 0o755),
		os.Symlink("../../outside/secret", out+"/outside/f")))
	refuses(t, nil, "links are not followed", "cp", s.url("in/l"), out)
	refuses(t, nil, "a link or a special file", "cp", s.url("in/outside"), out)
	if after := describeTree(t, s.dir+"/outside"); after != before {
		t.Fatalf("outside there is now:\n%s", after)
	}
}

func TestAnArchiveThatIsCutShortIsRefused(t *testing.T) {
	s := startRestartable(t)
	whole := archiveOf(t, tar.Header{Name: "a"}, tar.Header{Name: "b"})
	refuses(t, whole[:512], "cut short", "cp", "-", s.url(""))
	refuses(t, nil, "empty", "cp", "-", s.url(""))
	refuses(t, archiveOf(t, tar.Header{Name: "rest", Typeflag: 'M'}), "tar's type 'M'", "cp", "-", s.url(""))
	refuses(t, bytes.Repeat([]byte("text"), 500), "must be a tar file", "cp", "-", s.url(""))
}

func TestAnArchiveWithAWrongChecksumIsRefused(t *testing.T) {
	s := startRestartable(t)
	var compressed bytes.Buffer
	w := gzip.NewWriter(&compressed)
	_, err := w.Write(archiveOf(t, tar.Header{Name: "a"}))
	must.OK(t, errors.Join(err, w.Close()))
	archive := compressed.Bytes()
	pipe(t, slices.Concat(archive, make([]byte, 512)), command("cp", "-", s.url("")))
	archive[len(archive)-8]++
	refuses(t, archive, "is damaged", "cp", "-", s.url(""))
}

func TestACopyNeverDestroysItsSourceOrWhatItFailsToReplace(t *testing.T) {
	s, tree := startRestartable(t, "--size=8Mi"), oddTree(t)
	succeed(t, "cp", tree, s.url(""))
	for _, to := range []string{"", "tree/a", "tree/new"} {
		refuses(t, nil, "onto or into itself", "cp", s.url("tree"), s.url(to))
	}
	refuses(t, nil, "onto or into itself", "cp", s.url("tree/large"), s.url("tree"))
	succeed(t, "cp", s.url("tree/sparse"), s.dir+"/tree")
	succeed(t, "cp", s.dir+"/tree/sparse", s.url("tree"))
	tooLarge := t.TempDir() + "/f"
	must.OK(t, os.WriteFile(tooLarge, bytes.Repeat([]byte("x"), 9<<20), 0o644))
	refuses(t, nil, "no space left", "cp", tooLarge, s.url("tree/large"))
	refuses(t, nil, "a link or a special file", "cp", tooLarge, s.url("tree/a/symlink"))
	refuses(t, nil, "a link or a special file", "cp", s.url("tree/large"), tree+"/fifo")
	refuses(t, nil, "not a directory", "cp", s.url("tree/a/symlink/."), t.TempDir())
	for _, top := range []string{tree, s.dir + "/tree"} {
		must.OK(t, os.Chtimes(top, time.Time{}, time.Unix(1e9, 0)))
	}
	sameTree(t, s.dir+"/tree", tree)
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
		pipe(t, nil, asOrdinaryUser("cp", s.url("d"), out))
	}
	contains(t, describeTree(t, out), `"/d" dr-xr-xr-x`)
	said, _ := asOrdinaryUser("cp", s.url("d/f"), out, "--chown=7:8").CombinedOutput()
	contains(t, string(said), "only root may change its owner")
}

func TestAPrivateDirectoryStaysSoWhenACopyFails(t *testing.T) {
	s := startRestartable(t)
	private := func(name string) tar.Header { return tar.Header{Name: name, Typeflag: tar.TypeDir, Mode: 0o700} }
	archive := archiveOf(t, private("."), private("secret"), tar.Header{Name: "secret/key"}, private(".."))
	refuses(t, archive, "leads outside", "cp", "-", s.url("second"))
	contains(t, describeTree(t, s.dir+"/second"), `"" drwx------`, `"/secret" drwx------`)
}

func TestACopyEndsWhileItsInputIsIdle(t *testing.T) {
	s := startRestartable(t)
	cmd := command("cp", "-", s.url(""))
	input, err := cmd.StdinPipe()
	must.OK(t, errors.Join(err, cmd.Start()))
	_, err = input.Write(archiveOf(t, tar.Header{Name: "../a"})[:512])
	must.OK(t, err)
	defer time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() }).Stop()
	contains(t, fmt.Sprint(cmd.Wait()), "exit status 1")
}

func TestACopySaysWhichFileDidNotFit(t *testing.T) {
	s, file := startRestartable(t, "--size=1Mi"), t.TempDir()+"/large"
	must.OK(t, os.WriteFile(file, bytes.Repeat([]byte("x"), 3<<20), 0o644))
	refuses(t, nil, `"large": no space left`, "cp", file, s.url(""))
}
