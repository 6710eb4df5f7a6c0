package transfer

import (
	"archive/tar"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/nestfs/nestfs/test/must"
)

// A header's block has no room for 8 GiB in octal. The data here is a hole in the archive, which readers skip.
func TestReadersFindWhatFollowsAMemberOfOver8GiB(t *testing.T) {
	const stored, sparseSize int64 = 9 << 30, 20 << 30
	f, err := os.Create(t.TempDir() + "/large.tar")
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	var at int64
	add := func(blocks []byte, data int64) {
		if _, err := f.WriteAt(blocks, at); err != nil {
			t.Fatal(err)
		}
		at += int64(len(blocks)) + data
	}
	for name, size := range map[string]int64{"plain": stored, "sparse": sparseSize} {
		add(beforeData(&Entry{Path: name, Size: size, Mtime: time.Unix(1e9, 0)}, wholeFile(stored), stored), stored)
	}
	add(headerFor(tar.TypeReg, "last", &Entry{Mtime: time.Unix(1e9, 0)}).bytes(), 0)
	add(zeros[:2*tarBlock], 0)

	for _, argv := range [][]string{{"tar", "-tvf"}, {"bsdtar", "-tvf"}, {"python3", "-m", "tarfile", "-vl"}} {
		t.Run(argv[0], func(t *testing.T) {
			if _, err := exec.LookPath(argv[0]); err != nil {
				must.Skip(t, "%s is not installed", argv[0])
			}
			out, err := exec.Command(argv[0], append(argv[1:], f.Name())...).CombinedOutput()
			for _, want := range []string{fmt.Sprint(stored), fmt.Sprint(sparseSize), " sparse", " last"} {
				if err != nil || !strings.Contains(string(out), want) {
					t.Fatalf("no %q (%v) in:\n%s", want, err, out)
				}
			}
		})
	}
}
