//go:build linux

package transfer_test

import (
	"archive/tar"
	"errors"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/copytest"
	"github.com/nestfs/nestfs/test/must"
)

func TestNothingLeadsOutsideTheDestination(t *testing.T) {
	s := copytest.Serve(t, copytest.Options{})
	must.OK(t, errors.Join(os.Mkdir(s.Dir+"/outside", 0o777), os.WriteFile(s.Dir+"/outside/secret", nil, 0o600)))
	before := copytest.DescribeTree(t, s.Dir+"/outside")
	toOutside := tar.Header{Name: "l", Typeflag: tar.TypeSymlink, Linkname: "../outside"}
	toSecret := tar.Header{Name: "l", Typeflag: tar.TypeSymlink, Linkname: "../outside/secret"}
	hardLink := func(to string) tar.Header { return tar.Header{Name: "h", Typeflag: tar.TypeLink, Linkname: to} }
	into := s.URL("in")
	cp.Refuses(t, copytest.ArchiveOf(t, tar.Header{Name: "../outside/f"}), "leads outside", "-", into)
	cp.Refuses(t, copytest.ArchiveOf(t, hardLink("../outside/secret")), "leads outside", "-", into)
	cp.Refuses(t, copytest.ArchiveOf(t, toOutside, hardLink("l/secret")), "of which it is a hard link", "-", into)
	cp.Pipe(t, copytest.ArchiveOf(t, toSecret, tar.Header{Name: "l"}, tar.Header{Name: "/outside/f"}), "-", into)
	cp.Refuses(t, copytest.ArchiveOf(t, toOutside, tar.Header{Name: "l/f"}), "links are not followed", "-", into)

	// The local destination has links where the volume has a directory and a file.
	must.OK(t, errors.Join(os.Remove(s.Dir+"/in/l"), os.Mkdir(s.Dir+"/in/l", 0o755),
		os.WriteFile(s.Dir+"/in/l/f", nil, 0o600)))
	out := s.Dir + "/out"
	must.OK(t, errors.Join(os.Mkdir(out, 0o755), os.Symlink("../outside", out+"/l"), os.Mkdir(out+"/outside", 0o755),
		os.Symlink("../../outside/secret", out+"/outside/f")))
	cp.Refuses(t, nil, "links are not followed", s.URL("in/l"), out)
	cp.Refuses(t, nil, "a link or a special file", s.URL("in/outside"), out)
	if after := copytest.DescribeTree(t, s.Dir+"/outside"); after != before {
		t.Fatalf("outside there is now:\n%s", after)
	}
}

func TestAPrivateDirectoryStaysSoWhenACopyFails(t *testing.T) {
	s := copytest.Serve(t, copytest.Options{})
	private := func(name string) tar.Header { return tar.Header{Name: name, Typeflag: tar.TypeDir, Mode: 0o700} }
	archive := copytest.ArchiveOf(t, private("."), private("secret"), tar.Header{Name: "secret/key"}, private(".."))
	cp.Refuses(t, archive, "leads outside", "-", s.URL("second"))
	must.Contains(t, copytest.DescribeTree(t, s.Dir+"/second"), `"" drwx------`, `"/secret" drwx------`)
}

func TestAnArchiveLeavesALinkThatItLeadsThrough(t *testing.T) {
	s := copytest.Serve(t, copytest.Options{})
	must.OK(t, errors.Join(os.MkdirAll(s.Dir+"/app/releases/1", 0o755), os.Symlink("releases/1", s.Dir+"/app/current")))
	defer copytest.Unchanged(t, s.Dir+"/app")()
	cp.Refuses(t, copytest.ArchiveOf(t, tar.Header{Name: "current/extra"}), `"current": a symbolic link is in the way`,
		"-", s.URL("app"))
}

func TestAFileReplacesNoDirectoryOrLinkOrSpecialFile(t *testing.T) {
	s, here := copytest.Serve(t, copytest.Options{}), t.TempDir()
	for _, top := range []string{s.Dir, here} {
		must.OK(t, errors.Join(os.MkdirAll(top+"/to/dir", 0o755), os.Symlink("elsewhere", top+"/to/link"),
			unix.Mkfifo(top+"/to/fifo", 0o600)))
		defer copytest.Unchanged(t, top+"/to")()
	}
	for _, name := range []string{"dir", "link", "fifo"} {
		must.OK(t, errors.Join(os.WriteFile(s.Dir+"/"+name, nil, 0o644), os.WriteFile(here+"/"+name, nil, 0o644)))
		cp.Refuses(t, nil, "is in the way", here+"/"+name, s.URL("to"))
		cp.Refuses(t, nil, "is in the way", s.URL(name), here+"/to")
	}
}
