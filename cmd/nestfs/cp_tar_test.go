//go:build linux

package main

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
	"golang.org/x/sys/unix"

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
	s, tree := startRestartable(t), oddTree(t)
	for _, name := range sparseNames {
		writeAt(t, tree+"/"+name, 3<<20, map[int64]string{1 << 20: name, 3<<20 - 3: "tail"})
	}
	writeAt(t, tree+"/only-hole", 3<<20, nil)
	long := strings.Repeat("e\u0301", 80) // an accent that is not composed
	must.OK(t, errors.Join(os.Symlink(long+"\xff", tree+"/long-link"), os.WriteFile(tree+"/"+long, nil, 0o600),
		os.Link(tree+"/"+sparseNames[4], tree+"/a/b/second-name")))
	if os.Geteuid() == 0 {
		must.OK(t, os.Chown(tree+"/sparse", 3_000_000, 6))
	}
	setTimes(t, tree, time.Unix(1e9, 250_000_000)) // Python holds a time in a float
	setTime(t, tree+"/sparse", inYear(1960))
	setTime(t, tree+"/large", inYear(1961))
	setTime(t, tree+"/hole", inYear(2040))
	succeed(t, "cp", tree, s.url(""))
	setTime(t, s.dir+"/tree/large", inYear(1961).Add(time.Second/4)) // the archive is to drop that fraction
	archive := pipe(t, nil, command("cp", s.url("tree"), "-"))
	withEachReader(t, func(t *testing.T, unpack func(dir, locale string) *exec.Cmd) {
		for _, locale := range []string{"C", "C.UTF-8"} {
			out := t.TempDir()
			pipe(t, archive, unpack(out, locale))
			sameTree(t, out+"/tree", tree)
		}
	})
	pipe(t, archive, command("cp", "-", s.url("again")))
	sameTree(t, s.dir+"/again/tree", tree)
}

// BusyBox knows no sparse format. It unpacks such a file's map and data, which must not pass for the file.
func TestBusyBoxGivesEachSparseFileItsOwnName(t *testing.T) {
	needProgram(t, "BusyBox", "busybox", "--help")
	s, out := startRestartable(t), t.TempDir()
	must.OK(t, os.MkdirAll(s.dir+"/d/a/b", 0o755))
	for _, name := range sparseNames {
		writeAt(t, s.dir+"/d/"+name, 3<<20, map[int64]string{1 << 20: "data of " + name})
	}
	must.OK(t, os.WriteFile(s.dir+"/d/plain", []byte("data"), 0o644))
	pipe(t, pipe(t, nil, command("cp", s.url("d/."), "-")), exec.Command("busybox", "tar", "-x", "-C", out))
	for _, name := range sparseNames {
		stored, err := os.ReadFile(filepath.Join(out, filepath.Dir(name), "GNUSparseFile.0", filepath.Base(name)))
		must.OK(t, err)
		contains(t, string(stored), "data of "+name)
	}
	hasContent(t, out+"/plain", []byte("data"))
}

func TestEachReaderRefusesTheArchiveOfACopyThatFailed(t *testing.T) {
	s := startRestartable(t, "--nfs4=false")
	must.OK(t, errors.Join(os.Mkdir(s.dir+"/d", 0o755), os.WriteFile(s.dir+"/d/f", mebibytes(2, "x"), 0o644)))
	ioError := func(func() []byte) []byte { return words(5, 0) }
	for when, meddle := range map[string]meddler{
		"between members": atCall(t, gonfs.NFSProcedureReadDirPlus, 1, ioError),
		"within a file":   atCall(t, gonfs.NFSProcedureRead, 2, ioError),
	} {
		archive, err := command("cp", "--in-flight=1", s.relay(meddle)+"d", "-").Output()
		exit, failed := errors.AsType[*exec.ExitError](err)
		if !failed {
			t.Fatalf("the copy did not fail %s: %v", when, err)
		}
		contains(t, string(exit.Stderr), "input/output error")
		withEachReader(t, func(t *testing.T, unpack func(dir, locale string) *exec.Cmd) {
			cmd := unpack(t.TempDir(), "C")
			cmd.Stdin = bytes.NewReader(archive)
			if cmd.Run() == nil {
				t.Errorf("it accepts an archive that failed %s", when)
			}
		})
		refuses(t, archive, "archive", "cp", "-", s.url("again"))
	}
}

// backedUpTree makes the tree of which release 5f52bec, run by root, wrote testdata/backup-5f52bec.tar.gz.
func backedUpTree(t *testing.T) string {
	top := t.TempDir() + "/tree"
	must.OK(t, os.MkdirAll(top+"/d/empty", 0o700))
	writeAt(t, top+"/sparse", 40<<20, map[int64]string{5: "head", 20<<20 - 2: "middle"})
	long := top + "/d/\xff" + strings.Repeat("s", 200)
	writeAt(t, long, 3<<20, map[int64]string{3<<20 - 3: "tail"})
	writeAt(t, top+"/hole", 1<<20, nil)
	writeAt(t, top+"/d/é", 4, map[int64]string{0: "data"})
	must.OK(t, errors.Join(os.Link(top+"/sparse", top+"/d/link"), os.Symlink("../hole", top+"/d/symlink"),
		unix.Mkfifo(top+"/fifo", 0o600)))
	for _, name := range []string{long, top + "/sparse", top + "/hole", top + "/d/é"} {
		must.OK(t, os.Chmod(name, 0o640))
	}
	if os.Geteuid() == 0 {
		must.OK(t, os.Chown(top+"/sparse", 5, 3_000_000))
	}
	setTimes(t, top, time.Unix(1e9, 123))
	return top
}

func TestABackupOfRelease5f52becIsRestoredWhole(t *testing.T) {
	s, tree := startRestartable(t), backedUpTree(t)
	must.OK(t, os.Mkdir(s.dir+"/v", 0o755))
	succeed(t, "restore", s.url("v"), "testdata/backup-5f52bec.tar.gz")
	sameTree(t, s.dir+"/v", tree)
	value := make([]byte, 16)
	size, err := unix.Getxattr(s.dir+"/v/sparse", "user.a=b", value)
	if err == unix.ENOTSUP {
		lacks(t, "the disk of temporary files has no extended attributes")
	} else if err != nil || string(value[:size]) != "\x00value" {
		t.Fatalf("the attribute is %q: %v", value, err)
	}
}
