//go:build linux

package transfer_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"os/exec"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/copytest"
	"github.com/nestfs/nestfs/test/must"
)

func TestInputThatIsNoArchiveChangesNothing(t *testing.T) {
	s := copytest.Serve(t, copytest.Options{})
	must.OK(t, os.Mkdir(s.Dir+"/etc", 0o755))
	defer copytest.Unchanged(t, s.Dir+"/etc")()
	into := s.URL("etc/app.conf")
	cp.Refuses(t, []byte("text\n"), "must be a tar file", "-", into)
	cp.Refuses(t, append(make([]byte, 8192), "a disk's image"...), "must be a tar file", "-", into)
	cp.Refuses(t, nil, "empty", "-", into)
	cp.Refuses(t, copytest.ArchiveOf(t, tar.Header{Name: "../f"}), "leads outside", "-", into)
	cp.Pipe(t, copytest.ArchiveOf(t), "-", into)
}

func TestAnArchiveThatIsCutShortIsRefused(t *testing.T) {
	s := copytest.Serve(t, copytest.Options{})
	whole := copytest.ArchiveOf(t, tar.Header{Name: "a"}, tar.Header{Name: "b"})
	cp.Refuses(t, whole[:512], "cut short", "-", s.URL(""))
	cp.Refuses(t, nil, "empty", "-", s.URL(""))
	cp.Refuses(t, copytest.ArchiveOf(t, tar.Header{Name: "rest", Typeflag: 'M'}), "tar's type 'M'", "-", s.URL(""))
	cp.Refuses(t, bytes.Repeat([]byte("text"), 500), "must be a tar file", "-", s.URL(""))
}

func TestAnArchiveWithAWrongChecksumIsRefused(t *testing.T) {
	s := copytest.Serve(t, copytest.Options{})
	var compressed bytes.Buffer
	w := gzip.NewWriter(&compressed)
	_, err := w.Write(copytest.ArchiveOf(t, tar.Header{Name: "a"}))
	must.OK(t, errors.Join(err, w.Close()))
	archive := compressed.Bytes()
	cp.Pipe(t, slices.Concat(archive, make([]byte, 512)), "-", s.URL(""))
	archive[len(archive)-8]++
	cp.Refuses(t, archive, "is damaged", "-", s.URL(""))
}

func TestGNUTarReadsAndWritesOurStreams(t *testing.T) {
	needProgram(t, "GNU tar", "tar", "--version")
	s, tree, out := copytest.Serve(t, copytest.Options{}), copytest.OddTree(t), t.TempDir()
	hasXattrs := unix.Setxattr(tree+"/sparse", "user.a=b", []byte("\x00value"), 0) == nil
	cp.Pipe(t, copytest.Pipe(t, nil, exec.Command("tar", "-czS", "--xattrs", "--format=posix", "-C", tree, ".")),
		"-", s.URL("tree"))
	copytest.SameTree(t, s.Dir+"/tree", tree)
	archive := cp.Pipe(t, nil, s.URL("tree"), "-")
	if len(archive) > 4<<20 {
		t.Fatalf("the archive has %d bytes, and so the holes too", len(archive))
	}
	copytest.Pipe(t, archive, exec.Command("tar", "-xp", "--xattrs", "-C", out))
	copytest.SameTree(t, out+"/tree", tree)
	if size, err := unix.Getxattr(out+"/tree/sparse", "user.a=b", nil); hasXattrs && size != 6 {
		t.Fatalf("the attribute has %d bytes: %v", size, err)
	}
}
