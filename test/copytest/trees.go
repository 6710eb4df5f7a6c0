//go:build linux

package copytest

import (
	"archive/tar"
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/must"
)

// WriteAt makes a file that is a hole but for some data.
func WriteAt(t *testing.T, name string, size int64, dataByOffset map[int64]string) {
	f, err := os.Create(name)
	must.OK(t, err)
	defer f.Close()
	for offset, data := range dataByOffset {
		_, err := f.WriteAt([]byte(data), offset)
		must.OK(t, err)
	}
	must.OK(t, f.Truncate(size))
}

// OddTree makes a tree with one of each thing that a copy could get wrong.
func OddTree(t *testing.T) string {
	top := t.TempDir() + "/tree"
	must.OK(t, os.MkdirAll(top+"/a/b/empty", 0o750))
	for _, name := range []string{"-", " space ", "new\nline", "\xff\xfe", "é:\\", strings.Repeat("n", 255), "a/b/f"} {
		must.OK(t, os.WriteFile(top+"/"+name, []byte(name), 0o640))
	}
	large := strings.Repeat("0123456789", 300_001)
	WriteAt(t, top+"/large", int64(len(large)), map[int64]string{0: large})
	WriteAt(t, top+"/sparse", 40<<20, map[int64]string{5: "head", 20<<20 - 2: "middle"})
	WriteAt(t, top+"/hole", 8192, nil)
	WriteAt(t, top+"/nothing", 0, nil)
	must.OK(t, errors.Join(
		os.Link(top+"/a/b/f", top+"/link"), os.Link(top+"/large", top+"/a/large"),
		os.Symlink("../nowhere", top+"/a/symlink"), unix.Mkfifo(top+"/fifo", 0o600),
		os.Chmod(top+"/nothing", 0o755|os.ModeSetuid), os.Chtimes(top+"/a/b", time.Time{}, time.Unix(1e9, 123)),
	))
	if os.Geteuid() == 0 {
		must.OK(t, os.Lchown(top+"/link", 5, 3_000_000))
	}
	return top
}

// DescribeTree lists all that a copy must keep.
func DescribeTree(t *testing.T, top string) string {
	var lines strings.Builder
	must.OK(t, filepath.Walk(top, func(at string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		st := info.Sys().(*syscall.Stat_t)
		target, _ := os.Readlink(at)
		fmt.Fprintf(&lines, "%q %v %d:%d %s %s", at[len(top):], info.Mode(), st.Uid, st.Gid,
			info.ModTime().UTC().Format(time.RFC3339Nano), target)
		if info.Mode().IsRegular() {
			data, err := os.ReadFile(at)
			must.OK(t, err)
			stored := min(st.Blocks*512, st.Size) // XFS gives a growing file blocks past its end, for a while
			fmt.Fprintf(&lines, " links:%d %x MiB:%d", st.Nlink, sha256.Sum256(data), stored>>20)
		}
		lines.WriteString("\n")
		return nil
	}))
	return lines.String()
}

// SameTree checks that two trees are alike in all that a copy must keep.
func SameTree(t *testing.T, got, want string) {
	t.Helper()
	if got, want := DescribeTree(t, got), DescribeTree(t, want); got != want {
		t.Fatalf("got:\n%s\nwant:\n%s", got, want)
	}
}

// Unchanged returns a check that a tree is still as it is now.
func Unchanged(t *testing.T, top string) (check func()) {
	before := DescribeTree(t, top)
	return func() {
		t.Helper()
		if after := DescribeTree(t, top); after != before {
			t.Fatalf("it was:\n%s\nand is now:\n%s", before, after)
		}
	}
}

// HasNames checks all that a directory holds, given in order.
func HasNames(t *testing.T, dir string, want ...string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must.OK(t, err)
	var got []string
	for _, e := range entries {
		got = append(got, e.Name())
	}
	if !slices.Equal(got, want) {
		t.Fatalf("%s has %q, want %q", dir, got, want)
	}
}

// HasContent checks a file's data.
func HasContent(t *testing.T, name string, want []byte) {
	t.Helper()
	got, err := os.ReadFile(name)
	must.OK(t, err)
	if !bytes.Equal(got, want) {
		t.Fatalf("%s has %d bytes, %.20q; want %d, %.20q", name, len(got), got, len(want), want)
	}
}

// Mebibytes repeats a letter.
func Mebibytes(count int, letter string) []byte { return bytes.Repeat([]byte(letter), count<<20) }

// SetTime dates a file, or a link itself.
func SetTime(t *testing.T, name string, when time.Time) {
	at, err := unix.TimeToTimespec(when)
	must.OK(t, err, unix.UtimesNanoAt(unix.AT_FDCWD, name, []unix.Timespec{at, at}, unix.AT_SYMLINK_NOFOLLOW))
}

// SetTimes gives all of a tree one time.
func SetTimes(t *testing.T, top string, when time.Time) {
	must.OK(t, filepath.WalkDir(top, func(at string, _ fs.DirEntry, err error) error {
		SetTime(t, at, when)
		return err
	}))
}

// InYear returns a day in the middle of a year.
func InYear(year int) time.Time { return time.Date(year, 6, 1, 0, 0, 0, 0, time.UTC) }

// DatedTree has a file, a link and a directory of each year.
func DatedTree(t *testing.T, years ...int) string {
	top := t.TempDir()
	for _, year := range years {
		dir := fmt.Sprint(top, "/", year)
		must.OK(t, errors.Join(os.Mkdir(dir, 0o755), os.WriteFile(dir+"/f", nil, 0o644), os.Symlink("f", dir+"/link")))
		SetTimes(t, dir, InYear(year))
		if info, err := os.Stat(dir); err != nil || info.ModTime().Year() != year {
			must.Skip(t, "the disk of temporary files has no year %d", year)
		}
	}
	return top
}

// ArchiveOf returns an archive of empty members.
func ArchiveOf(t *testing.T, headers ...tar.Header) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, h := range headers {
		h.Mode = cmp.Or(h.Mode, 0o755)
		must.OK(t, w.WriteHeader(&h))
	}
	must.OK(t, w.Close())
	return out.Bytes()
}

// HalfOfAFile returns an archive that stops 2 MiB into a file.
func HalfOfAFile(t *testing.T, name string) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	must.OK(t, w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: 4 << 20}))
	_, err := w.Write(Mebibytes(2, "n"))
	must.OK(t, err)
	return out.Bytes()
}

// Write makes files below a directory, with those that lead to them. Each holds its own path.
func Write(t *testing.T, top string, paths ...string) {
	t.Helper()
	for _, path := range paths {
		at := filepath.Join(top, path)
		must.OK(t, os.MkdirAll(filepath.Dir(at), 0o755), os.WriteFile(at, []byte(path), 0o644))
	}
}

// SameContents is SameTree for all but the two directories themselves.
func SameContents(t *testing.T, got, want string) {
	t.Helper()
	_, got, _ = strings.Cut(DescribeTree(t, got), "\n")
	_, want, _ = strings.Cut(DescribeTree(t, want), "\n")
	if got != want {
		t.Fatalf("got:\n%s\nwant:\n%s", got, want)
	}
}

// AwaitNextTick returns once the kernel dates files later than all that have changed so far.
func AwaitNextTick(t *testing.T) {
	began := time.Now()
	must.Soon(t, "the next tick", func() bool {
		var now unix.Timespec
		must.OK(t, unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now))
		return time.Unix(now.Unix()).After(began)
	})
}
