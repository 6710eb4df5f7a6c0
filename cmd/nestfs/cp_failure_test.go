//go:build linux

package main

import (
	"archive/tar"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	gonfs "github.com/willscott/go-nfs"

	"github.com/nestfs/nestfs/test/copytest"
	"github.com/nestfs/nestfs/test/must"
)

// startWriting starts a command, and returns once a file in dir has 1 MiB.
// Stop sends the command a signal, and returns what it said as it failed.
func startWriting(t *testing.T, cmd *exec.Cmd, input []byte, dir string) (stop func(syscall.Signal) string) {
	var said strings.Builder
	cmd.Stderr = &said
	in, err := cmd.StdinPipe()
	must.OK(t, errors.Join(err, cmd.Start()))
	t.Cleanup(func() { _ = cmd.Process.Kill() }) // if the test fails first
	_, err = in.Write(input)
	must.OK(t, err)
	isLarge := func(name string) bool {
		info, err := os.Stat(name)
		return err == nil && info.Size() >= 1<<20
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		if names, _ := filepath.Glob(dir + "/*"); slices.ContainsFunc(names, isLarge) {
			break
		} else if time.Now().After(deadline) {
			t.Fatal("the copy has written nothing")
		}
	}
	return func(signal syscall.Signal) string {
		must.OK(t, cmd.Process.Signal(signal))
		if cmd.Wait() == nil {
			t.Fatal("the copy succeeded")
		}
		return said.String()
	}
}

func TestAnInterruptedUploadLeavesNothing(t *testing.T) {
	// Under nohup the command would inherit an ignored SIGHUP. One that we catch is reset for it.
	_, stopCatching := signal.NotifyContext(t.Context(), syscall.SIGHUP)
	defer stopCatching()
	s := startRestartable(t)
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		for _, name := range []string{"old", "new", "below/new"} {
			t.Run(fmt.Sprint(signal, " ", name), func(t *testing.T) {
				top, err := os.MkdirTemp(s.dir, "")
				must.OK(t, errors.Join(err, os.WriteFile(top+"/old", []byte("precious"), 0o644)))
				cmd := command("cp", "-", s.url(filepath.Base(top)))
				stop := startWriting(t, cmd, copytest.HalfOfAFile(t, name), filepath.Dir(top+"/"+name))
				said := stop(signal)
				copytest.HasNames(t, top, "old")
				copytest.HasContent(t, top+"/old", []byte("precious"))
				must.Contains(t, said, "was interrupted")
			})
		}
	}
}

func TestAnInterruptedDownloadLeavesNothing(t *testing.T) {
	s, out := copytest.Serve(t, copytest.Options{NoNFS4: true}), t.TempDir()
	must.OK(t, os.WriteFile(s.Dir+"/f", copytest.Mebibytes(3, "n"), 0o644))
	stalled := make(chan struct{})
	url := s.Relay(copytest.AtCall(t, gonfs.NFSProcedureRead, 2, func(func() []byte) []byte {
		close(stalled)
		<-t.Context().Done()
		return nil
	}))
	stop := startWriting(t, command("cp", "--in-flight=1", url+"f", out), nil, out)
	<-stalled
	stop(syscall.SIGINT)
	copytest.HasNames(t, out)
}

func TestAnInterruptedCopyNamesWhatItCannotRemove(t *testing.T) {
	s := startRestartable(t)
	stop := startWriting(t, command("cp", "-", s.url("")), copytest.HalfOfAFile(t, "new"), s.dir)
	s.kill()
	must.Contains(t, stop(syscall.SIGINT), "could not be removed", ".nestfs-cp-", "was interrupted")
}

func TestAKilledCopyLeavesNoPartOfAFileUnderItsName(t *testing.T) {
	s := startRestartable(t)
	stop := startWriting(t, command("cp", "-", s.url("")), copytest.HalfOfAFile(t, "new"), s.dir)
	stop(syscall.SIGKILL)
	if _, err := os.Lstat(s.dir + "/new"); !errors.Is(err, os.ErrNotExist) {
		t.Fatalf("the name exists: %v", err)
	}
}

func TestACopyEndsWhileItsInputIsIdle(t *testing.T) {
	s := startRestartable(t)
	cmd := command("cp", "-", s.url(""))
	input, err := cmd.StdinPipe()
	must.OK(t, errors.Join(err, cmd.Start()))
	_, err = input.Write(copytest.ArchiveOf(t, tar.Header{Name: "../a"})[:512])
	must.OK(t, err)
	defer time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() }).Stop()
	must.Contains(t, fmt.Sprint(cmd.Wait()), "exit status 1")
}
