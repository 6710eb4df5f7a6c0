//go:build linux

package main

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/must"
)

// A restartable is a standalone server that a test can kill.
type restartable struct {
	t         *testing.T
	dir, port string
	args      []string
	cmd       *exec.Cmd
}

func startRestartable(t *testing.T, args ...string) *restartable {
	return startRestartableIn(t, t.TempDir(), args...)
}

func startRestartableIn(t *testing.T, dir string, args ...string) *restartable {
	s := &restartable{t: t, dir: dir, port: freePort(t), args: args}
	s.start()
	t.Cleanup(s.kill)
	return s
}

func (s *restartable) start() {
	args := slices.Concat(onePort, s.args, []string{"--dir", s.dir, "--nfs-port", s.port, "--http-addr=off"})
	s.cmd = command(args...)
	out, err := s.cmd.StdoutPipe()
	must.OK(s.t, err)
	must.OK(s.t, s.cmd.Start())
	_, err = out.Read(make([]byte, 1)) // it prints once it listens
	must.OK(s.t, err)
}

func (s *restartable) kill() {
	_ = s.cmd.Process.Kill()
	_ = s.cmd.Wait() // it reports the signal
}

func (s *restartable) url(path string) string { return "nfs://127.0.0.1:" + s.port + "/" + path }

func writeAt(t *testing.T, name string, size int64, dataByOffset map[int64]string) {
	f, err := os.Create(name)
	must.OK(t, err)
	defer f.Close()
	for offset, data := range dataByOffset {
		_, err := f.WriteAt([]byte(data), offset)
		must.OK(t, err)
	}
	must.OK(t, f.Truncate(size))
}

// oddTree makes a tree with one of each thing that a copy could get wrong.
func oddTree(t *testing.T) string {
	top := t.TempDir() + "/tree"
	must.OK(t, os.MkdirAll(top+"/a/b/empty", 0o750))
	for _, name := range []string{"-", " space ", "new\nline", "\xff\xfe", "é:\\", strings.Repeat("n", 255), "a/b/f"} {
		must.OK(t, os.WriteFile(top+"/"+name, []byte(name), 0o640))
	}
	large := strings.Repeat("0123456789", 300_001)
	writeAt(t, top+"/large", int64(len(large)), map[int64]string{0: large})
	writeAt(t, top+"/sparse", 40<<20, map[int64]string{5: "head", 20<<20 - 2: "middle"})
	writeAt(t, top+"/hole", 8192, nil)
	writeAt(t, top+"/nothing", 0, nil)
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

// describeTree lists all that a copy must keep.
func describeTree(t *testing.T, top string) string {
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
			fmt.Fprintf(&lines, " links:%d %x MiB:%d", st.Nlink, sha256.Sum256(data), st.Blocks>>11)
		}
		lines.WriteString("\n")
		return nil
	}))
	return lines.String()
}

func sameTree(t *testing.T, got, want string) {
	t.Helper()
	if got, want := describeTree(t, got), describeTree(t, want); got != want {
		t.Fatalf("got:\n%s\nwant:\n%s", got, want)
	}
}

// pipe runs a command with some input, and returns its output.
func pipe(t *testing.T, input []byte, cmd *exec.Cmd) []byte {
	t.Helper()
	var complaints bytes.Buffer
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), &complaints
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd.Args, err, &complaints)
	}
	return out
}

func refuses(t *testing.T, input []byte, want string, args ...string) {
	t.Helper()
	cmd := command(args...)
	cmd.Stdin = bytes.NewReader(input)
	out, err := cmd.CombinedOutput()
	// A server that a test keeps to version 3 also draws a warning.
	if err == nil || bytes.Count(out, []byte("\n")) != 1+bytes.Count(out, []byte("NFSv4.2 is off")) {
		t.Fatalf("%v did not fail in one line: %v\n%s", args, err, out)
	}
	contains(t, string(out), want)
}

// lacks skips a test that cannot run here. In CI, all must run.
func lacks(t *testing.T, reason string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

// needProgram checks that a program's --version or --help mentions something.
func needProgram(t *testing.T, mention string, argv ...string) {
	t.Helper()
	if out, _ := exec.Command(argv[0], argv[1:]...).CombinedOutput(); !bytes.Contains(out, []byte(mention)) {
		lacks(t, mention+" is not installed")
	}
}

// unchanged returns a check that a tree is still as it is now.
func unchanged(t *testing.T, top string) (check func()) {
	before := describeTree(t, top)
	return func() {
		t.Helper()
		if after := describeTree(t, top); after != before {
			t.Fatalf("it was:\n%s\nand is now:\n%s", before, after)
		}
	}
}

// hasNames checks all that a directory holds, given in order.
func hasNames(t *testing.T, dir string, want ...string) {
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

func hasContent(t *testing.T, name string, want []byte) {
	t.Helper()
	got, err := os.ReadFile(name)
	must.OK(t, err)
	if !bytes.Equal(got, want) {
		t.Fatalf("%s has %d bytes, %.20q; want %d, %.20q", name, len(got), got, len(want), want)
	}
}

func mebibytes(count int, letter string) []byte { return bytes.Repeat([]byte(letter), count<<20) }

func setTime(t *testing.T, name string, when time.Time) {
	at, err := unix.TimeToTimespec(when)
	must.OK(t, err, unix.UtimesNanoAt(unix.AT_FDCWD, name, []unix.Timespec{at, at}, unix.AT_SYMLINK_NOFOLLOW))
}

// setTimes gives all of a tree one time.
func setTimes(t *testing.T, top string, when time.Time) {
	must.OK(t, filepath.WalkDir(top, func(at string, _ fs.DirEntry, err error) error {
		setTime(t, at, when)
		return err
	}))
}
