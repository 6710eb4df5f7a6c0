//go:build linux

package main

import (
	"archive/tar"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/copytest"
	"github.com/nestfs/nestfs/test/must"
)

// backedUpTree makes the tree of which release 5f52bec, run by root, wrote testdata/backup-5f52bec.tar.gz.
func backedUpTree(t *testing.T) string {
	top := t.TempDir() + "/tree"
	must.OK(t, os.MkdirAll(top+"/d/empty", 0o700))
	copytest.WriteAt(t, top+"/sparse", 40<<20, map[int64]string{5: "head", 20<<20 - 2: "middle"})
	long := top + "/d/\xff" + strings.Repeat("s", 200)
	copytest.WriteAt(t, long, 3<<20, map[int64]string{3<<20 - 3: "tail"})
	copytest.WriteAt(t, top+"/hole", 1<<20, nil)
	copytest.WriteAt(t, top+"/d/é", 4, map[int64]string{0: "data"})
	must.OK(t, errors.Join(os.Link(top+"/sparse", top+"/d/link"), os.Symlink("../hole", top+"/d/symlink"),
		unix.Mkfifo(top+"/fifo", 0o600)))
	for _, name := range []string{long, top + "/sparse", top + "/hole", top + "/d/é"} {
		must.OK(t, os.Chmod(name, 0o640))
	}
	if os.Geteuid() == 0 {
		must.OK(t, os.Chown(top+"/sparse", 5, 3_000_000))
	}
	copytest.SetTimes(t, top, time.Unix(1e9, 123))
	return top
}

func TestABackupOfRelease5f52becIsRestoredWhole(t *testing.T) {
	s, tree := startRestartable(t), backedUpTree(t)
	must.OK(t, os.Mkdir(s.dir+"/v", 0o755))
	succeed(t, "restore", s.url("v"), "testdata/backup-5f52bec.tar.gz")
	copytest.SameTree(t, s.dir+"/v", tree)
	value := make([]byte, 16)
	size, err := unix.Getxattr(s.dir+"/v/sparse", "user.a=b", value)
	if err == unix.ENOTSUP {
		must.Skip(t, "the disk of temporary files has no extended attributes")
	} else if err != nil || string(value[:size]) != "\x00value" {
		t.Fatalf("the attribute is %q: %v", value, err)
	}
}

func TestARestoreChecksItsFlags(t *testing.T) {
	refuses(t, nil, "use a size such as 10Gi", "restore", "data", "-", "--claim-size=10GB")
	refuses(t, nil, "use a size such as 10Gi", "restore", "data", "-", "--claim-size=0")
	refuses(t, nil, "use Filesystem or Block", "restore", "data", "-", "--volume-mode=raw")
	refuses(t, nil, "write nestfs restore [NAMESPACE/]CLAIM FILE", "restore", "data.tgz")
}

func TestARestoreFromADamagedFileReplacesNothing(t *testing.T) {
	s, backup := startRestartable(t), t.TempDir()+"/backup.tar"
	must.OK(t, errors.Join(os.Mkdir(s.dir+"/v", 0o755), os.WriteFile(s.dir+"/v/a", []byte("precious"), 0o644)))
	whole := copytest.ArchiveOf(t, tar.Header{Name: "a"}, tar.Header{Name: "b"})
	must.OK(t, os.WriteFile(backup, whole[:1024], 0o644))
	check := copytest.Unchanged(t, s.dir+"/v")
	refuses(t, nil, "cut short", "restore", "--overwrite", "--in-flight=1", s.url("v"), backup)
	check()
	must.OK(t, os.WriteFile(backup, whole, 0o644))
	succeed(t, "restore", "--overwrite", s.url("v"), backup)
	copytest.HasContent(t, s.dir+"/v/a", nil)
}
