//go:build linux

package main

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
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

	"github.com/nestfs/nestfs/cmd/nestfs/internal/transfer"
	"github.com/nestfs/nestfs/test/must"
)

func TestInputThatIsNoArchiveChangesNothing(t *testing.T) {
	s := startRestartable(t)
	must.OK(t, os.Mkdir(s.dir+"/etc", 0o755))
	defer unchanged(t, s.dir+"/etc")()
	into := []string{"cp", "-", s.url("etc/app.conf")}
	refuses(t, []byte("text\n"), "must be a tar file", into...)
	refuses(t, append(make([]byte, 8192), "a disk's image"...), "must be a tar file", into...)
	refuses(t, nil, "empty", into...)
	refuses(t, archiveOf(t, tar.Header{Name: "../f"}), "leads outside", into...)
	pipe(t, archiveOf(t), command(into...))
}

// halfOfAFile returns an archive that stops 2 MiB into a file.
func halfOfAFile(t *testing.T, name string) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	must.OK(t, w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: 4 << 20}))
	_, err := w.Write(mebibytes(2, "n"))
	must.OK(t, err)
	return out.Bytes()
}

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
				stop := startWriting(t, cmd, halfOfAFile(t, name), filepath.Dir(top+"/"+name))
				said := stop(signal)
				hasNames(t, top, "old")
				hasContent(t, top+"/old", []byte("precious"))
				contains(t, said, "was interrupted")
			})
		}
	}
}

func TestAnInterruptedDownloadLeavesNothing(t *testing.T) {
	s, out := startRestartable(t, "--nfs4=false"), t.TempDir()
	must.OK(t, os.WriteFile(s.dir+"/f", mebibytes(3, "n"), 0o644))
	stalled := make(chan struct{})
	url := s.relay(atCall(t, gonfs.NFSProcedureRead, 2, func(func() []byte) []byte {
		close(stalled)
		<-t.Context().Done()
		return nil
	}))
	stop := startWriting(t, command("cp", "--in-flight=1", url+"f", out), nil, out)
	<-stalled
	stop(syscall.SIGINT)
	hasNames(t, out)
}

func TestAnInterruptedCopyNamesWhatItCannotRemove(t *testing.T) {
	s := startRestartable(t)
	stop := startWriting(t, command("cp", "-", s.url("")), halfOfAFile(t, "new"), s.dir)
	s.kill()
	contains(t, stop(syscall.SIGINT), "could not be removed", ".nestfs-cp-", "was interrupted")
}

func TestAKilledCopyLeavesNoPartOfAFileUnderItsName(t *testing.T) {
	s := startRestartable(t)
	stop := startWriting(t, command("cp", "-", s.url("")), halfOfAFile(t, "new"), s.dir)
	stop(syscall.SIGKILL)
	if _, err := os.Lstat(s.dir + "/new"); !errors.Is(err, os.ErrNotExist) {
		t.Fatalf("the name exists: %v", err)
	}
}

func TestACopyThatFailsLeavesNothingUnfinished(t *testing.T) {
	s, here := startRestartable(t, "--size=3Mi"), t.TempDir()
	must.OK(t, errors.Join(os.MkdirAll(here+"/d/e", 0o755), os.WriteFile(here+"/d/e/f", mebibytes(4, "n"), 0o644)))
	must.OK(t, errors.Join(os.Mkdir(s.dir+"/v", 0o755), os.Mkdir(s.dir+"/v/closed", 0o555)))
	refuses(t, nil, "no space left", "cp", here+"/d", s.url("v/new"))
	refuses(t, halfOfAFile(t, "closed/f"), "cut short", "cp", "-", s.url("v"))
	hasNames(t, s.dir+"/v", "closed")
	hasNames(t, s.dir+"/v/closed")
	contains(t, describeTree(t, s.dir+"/v"), `"/closed" dr-xr-xr-x`)
}

func TestAnImageThatIsCutShortIsLeftBlank(t *testing.T) {
	const size = 4 << 20
	s, job := startRestartable(t), transfer.Job{InFlight: 1, Warn: func(loss string) { t.Error(loss) }}
	writeAt(t, s.dir+"/image", size, nil)
	session, err := job.Connect(t.Context(), func(context.Context) (net.Conn, error) {
		return net.Dial("tcp", "127.0.0.1:"+s.port)
	})
	must.OK(t, err)
	defer session.Close()
	image, err := session.Remote("image")
	must.OK(t, err)
	sink, err := session.OverImage(image, size)
	must.OK(t, err)
	err = job.Copy(t.Context(), job.FromTar(bytes.NewReader(halfOfAFile(t, "data.img"))), sink)
	contains(t, fmt.Sprint(err), "cut short")
	hasContent(t, s.dir+"/image", make([]byte, size))
}

func TestAListingGoesOnAfterAnEmptyPage(t *testing.T) {
	s, tree, out := startRestartable(t, "--nfs4=false"), oddTree(t), t.TempDir()
	succeed(t, "cp", tree, s.url(""))
	emptyPage := words(0, 0, 0, 0, 0, 0) // a success with no attributes, verifier, entry or end
	once := atCall(t, gonfs.NFSProcedureReadDirPlus, 1, func(func() []byte) []byte { return emptyPage })
	succeed(t, "cp", s.relay(once)+"tree", out)
	sameTree(t, out+"/tree", tree)

	always := func(procedure gonfs.NFSProcedure, forward func() []byte) []byte {
		if procedure == gonfs.NFSProcedureReadDirPlus {
			return emptyPage
		}
		return forward()
	}
	refuses(t, nil, "neither goes on with the listing nor ends it", "cp", s.relay(always)+"tree", out)
}

func TestACopyCarriesOnAfterEachLostReply(t *testing.T) {
	s, tree := startRestartable(t, "--nfs4=false"), oddTree(t)
	for _, procedure := range []gonfs.NFSProcedure{
		gonfs.NFSProcedureMkDir, gonfs.NFSProcedureCreate, gonfs.NFSProcedureSymlink, gonfs.NFSProcedureMkNod,
		gonfs.NFSProcedureLink, gonfs.NFSProcedureRename,
	} {
		url := s.relay(atCall(t, procedure, 1, func(forward func() []byte) []byte {
			forward()
			return nil
		}))
		if said := succeed(t, "cp", tree, url+procedure.String()); said != "" {
			t.Error(said)
		}
		sameTree(t, s.dir+"/"+procedure.String(), tree)
	}
}
