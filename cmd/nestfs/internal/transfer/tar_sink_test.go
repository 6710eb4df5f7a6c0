//go:build linux

package transfer_test

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	gonfs "github.com/willscott/go-nfs"

	"github.com/nestfs/nestfs/test/copytest"
	"github.com/nestfs/nestfs/test/must"
)

// pythonUnpacks also dates symbolic links, which tarfile leaves to its caller.
const pythonUnpacks = `
import os, sys, tarfile
tarfile.TarFile.extraction_filter = staticmethod(lambda member, _: member)
with tarfile.open(fileobj=sys.stdin.buffer, mode="r|") as archive:
    archive.extractall(numeric_owner=True)
    for member in filter(tarfile.TarInfo.issym, archive.getmembers()):
        os.utime(member.name, (member.mtime, member.mtime), follow_symlinks=False)
`

// needProgram checks that a program's --version or --help mentions something.
func needProgram(t *testing.T, mention string, argv ...string) {
	t.Helper()
	if out, _ := exec.Command(argv[0], argv[1:]...).CombinedOutput(); !bytes.Contains(out, []byte(mention)) {
		must.Skip(t, "%s is not installed", mention)
	}
}

// withEachReader runs a test with each program that must read our archives alike.
// Unpack returns a command that unpacks its input in a directory.
func withEachReader(t *testing.T, test func(t *testing.T, unpack func(dir, locale string) *exec.Cmd)) {
	for name, argv := range map[string][]string{
		"GNU tar": {"tar", "-xpf", "-"}, "bsdtar": {"bsdtar", "-xpf", "-"}, "Python": {"python3", "-c", pythonUnpacks},
	} {
		t.Run(name, func(t *testing.T) {
			needProgram(t, name, argv[0], "--version")
			test(t, func(dir, locale string) *exec.Cmd {
				cmd := exec.Command(argv[0], argv[1:]...)
				cmd.Dir, cmd.Env = dir, append(os.Environ(), "LC_ALL="+locale)
				return cmd
			})
		})
	}
}

// sparseNames are too long for a header's block, or are not text, or have the same last part.
var sparseNames = []string{
	"a/sparse", "a/b/sparse", "sparse-e\u0301", "sparse-\xff",
	"a/" + strings.Repeat("s", 255), strings.Repeat("\xfe", 200),
}

func TestGNUTarBsdtarAndPythonReadOurArchivesAlike(t *testing.T) {
	s, tree := copytest.Serve(t, copytest.Options{}), copytest.OddTree(t)
	for _, name := range sparseNames {
		copytest.WriteAt(t, tree+"/"+name, 3<<20, map[int64]string{1 << 20: name, 3<<20 - 3: "tail"})
	}
	copytest.WriteAt(t, tree+"/only-hole", 3<<20, nil)
	long := strings.Repeat("e\u0301", 80) // an accent that is not composed
	must.OK(t, errors.Join(os.Symlink(long+"\xff", tree+"/long-link"), os.WriteFile(tree+"/"+long, nil, 0o600),
		os.Link(tree+"/"+sparseNames[4], tree+"/a/b/second-name")))
	if os.Geteuid() == 0 {
		must.OK(t, os.Chown(tree+"/sparse", 3_000_000, 6))
	}
	copytest.SetTimes(t, tree, time.Unix(1e9, 250_000_000)) // Python holds a time in a float
	copytest.SetTime(t, tree+"/sparse", copytest.InYear(1960))
	copytest.SetTime(t, tree+"/large", copytest.InYear(1961))
	copytest.SetTime(t, tree+"/hole", copytest.InYear(2040))
	cp.Succeeds(t, tree, s.URL(""))
	// The archive is to drop this fraction.
	copytest.SetTime(t, s.Dir+"/tree/large", copytest.InYear(1961).Add(time.Second/4))
	archive := cp.Pipe(t, nil, s.URL("tree"), "-")
	withEachReader(t, func(t *testing.T, unpack func(dir, locale string) *exec.Cmd) {
		for _, locale := range []string{"C", "C.UTF-8"} {
			out := t.TempDir()
			copytest.Pipe(t, archive, unpack(out, locale))
			copytest.SameTree(t, out+"/tree", tree)
		}
	})
	cp.Pipe(t, archive, "-", s.URL("again"))
	copytest.SameTree(t, s.Dir+"/again/tree", tree)
}

// BusyBox knows no sparse format. It unpacks such a file's map and data, which must not pass for the file.
func TestBusyBoxGivesEachSparseFileItsOwnName(t *testing.T) {
	needProgram(t, "BusyBox", "busybox", "--help")
	s, out := copytest.Serve(t, copytest.Options{}), t.TempDir()
	must.OK(t, os.MkdirAll(s.Dir+"/d/a/b", 0o755))
	for _, name := range sparseNames {
		copytest.WriteAt(t, s.Dir+"/d/"+name, 3<<20, map[int64]string{1 << 20: "data of " + name})
	}
	must.OK(t, os.WriteFile(s.Dir+"/d/plain", []byte("data"), 0o644))
	copytest.Pipe(t, cp.Pipe(t, nil, s.URL("d/."), "-"), exec.Command("busybox", "tar", "-x", "-C", out))
	for _, name := range sparseNames {
		stored, err := os.ReadFile(filepath.Join(out, filepath.Dir(name), "GNUSparseFile.0", filepath.Base(name)))
		must.OK(t, err)
		must.Contains(t, string(stored), "data of "+name)
	}
	copytest.HasContent(t, out+"/plain", []byte("data"))
}

func TestEachReaderRefusesTheArchiveOfACopyThatFailed(t *testing.T) {
	s := copytest.Serve(t, copytest.Options{NoNFS4: true})
	must.OK(t, errors.Join(os.Mkdir(s.Dir+"/d", 0o755), os.WriteFile(s.Dir+"/d/f", copytest.Mebibytes(2, "x"), 0o644)))
	ioError := func(func() []byte) []byte { return copytest.Words(5, 0) }
	for when, meddle := range map[string]copytest.Meddler{
		"between members": copytest.AtCall(t, gonfs.NFSProcedureReadDirPlus, 1, ioError),
		"within a file":   copytest.AtCall(t, gonfs.NFSProcedureRead, 2, ioError),
	} {
		archive, _, err := oneByOne.Try(t, nil, s.Relay(meddle)+"d", "-")
		if err == nil {
			t.Fatalf("the copy did not fail %s", when)
		}
		must.Contains(t, err.Error(), "input/output error")
		withEachReader(t, func(t *testing.T, unpack func(dir, locale string) *exec.Cmd) {
			cmd := unpack(t.TempDir(), "C")
			cmd.Stdin = bytes.NewReader(archive)
			if cmd.Run() == nil {
				t.Errorf("it accepts an archive that failed %s", when)
			}
		})
		cp.Refuses(t, archive, "archive", "-", s.URL("again"))
	}
}
