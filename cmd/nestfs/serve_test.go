//go:build linux

package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/nestfs/nestfs/nfsserver"
	"github.com/nestfs/nestfs/nfsserver/nfsclient"
	"github.com/nestfs/nestfs/test/must"
)

type server struct{ dir, port, web string }

func (s server) get(t *testing.T, path string) (string, error) {
	reply, err := http.Get("http://" + s.web + path)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	must.OK(t, err)
	return string(body), nil
}

// start runs a server, and checks at the end that SIGTERM stops it cleanly.
func start(t *testing.T, printed ...string) server {
	// The path is too long for a socket's address.
	s := server{filepath.Join(t.TempDir(), strings.Repeat("d", 120)), freePort(t), "127.0.0.1:" + freePort(t)}
	must.OK(t, os.Mkdir(s.dir, 0o777))
	cmd := command(append(onePort, "--dir", s.dir, "--http-addr", s.web)...)
	cmd.Env = append(cmd.Env, "NESTFS_NFS_PORT="+s.port, "NESTFS_SIZE=1Mi")
	s.run(t, cmd, printed...)
	return s
}

// run starts the server's command, and waits until it is ready.
func (s server) run(t *testing.T, cmd *exec.Cmd, printed ...string) {
	var out strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &out
	must.OK(t, cmd.Start())
	t.Cleanup(func() {
		must.OK(t, cmd.Process.Signal(syscall.SIGTERM))
		if err := cmd.Wait(); err != nil {
			t.Errorf("%v:\n%s", err, &out)
		}
		must.Contains(t, out.String(), printed...)
	})
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		body, err := s.get(t, "/readyz")
		if body == "ok\n" {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

func TestEachMistakeEndsInOneClearLine(t *testing.T) {
	s := start(t)
	serve := func(args ...string) []string {
		return append(append(onePort[:4:4], "--http-addr=off", "--dir", t.TempDir()), args...)
	}
	for want, args := range map[string][]string{
		"unknown flag: --sise; see nestfs serve --help": serve("--sise=1Gi"),
		"does not exist; create it":                     serve("--dir", s.dir+"/missing"),
		"another nestfs is serving":                     serve("--dir", s.dir),
		"choose another with --nfs-port":                serve("--nfs-port", s.port),
		"such as 500Mi or 10Gi":                         serve("--size=10GB"),
		"use strict or none":                            serve("--durability=fast"),
		"such as 10.0.0.0/8":                            serve("--allow=10.0.0.0/33"),
		"use a claim's size":                            serve("--provisioner=a/b", "--size=1Gi"),
		"use the class parameter devices":               serve("--provisioner=a/b", "--devices"),
		"drop one of them":                              serve("--devices", "--root-squash"),
		"no cluster is configured":                      serve("--provisioner=a/b"),
		"writable":                                      serve("--dir", "/proc/sys"),
		"that is writable with --state-dir":             serve("--dir", "/proc/sys", "--read-only"),
		"both --dir and":                                serve("--read-only", "false"),
		"and --nfs-port is 2":                           serve("--listen=127.0.0.1:1", "--nfs-port=2"),
		"such as 127.0.0.1:2049":                        serve("--listen=127.0.0.1:nfs"),
		"no server is running":                          {"locks", "--dir", t.TempDir()},
		"belongs to no claim":                           {"volumes", "purge", "/", "--dir", s.dir},
		"use text or json":                              {"locks", "-o", "yaml"},
		"it is a directory, not a device":               {"block", "map", s.dir, "x"},
		"nestfs is its own NFS server":                  {"-provisioner=a/b", "-run-server=false"},
		"not defined: -root-squash":                     {"--provisioner", "a/b", "-root-squash"},
	} {
		out, err := command(args...).CombinedOutput()
		if err == nil || !strings.Contains(string(out), want) || strings.Count(string(out), "\n") != 1 {
			t.Errorf("%v: want one line with %q, got %v:\n%s", args, want, err, out)
		}
	}
}

func TestWhatAnOperatorSees(t *testing.T) {
	s := start(t, "sudo mount -t nfs -o vers=4.2,tcp,port=", "  nestfs mount nfs://127.0.0.1:",
		"  vers=3,tcp,port=", "With nolock, a lock keeps out only")
	c, err := nfsclient.Dial(context.Background(), "127.0.0.1:"+s.port, 0)
	must.OK(t, err)
	defer c.Close()
	root, err := c.Mount("/")
	must.OK(t, err)
	file, err := c.Create(root, "secret-name", nfsclient.Settings{}, true)
	must.OK(t, err)
	_, err = c.Write(file, make([]byte, 512<<10), 0, true)
	must.OK(t, err)
	must.OK(t, c.Lock(file, nfsclient.Lock{Client: "<script>\x1b", Exclusive: true}, false))

	four, err := c.Version41("newer")
	must.OK(t, err)
	_, err = four.GetAttr(file)
	must.OK(t, err)

	page, err := s.get(t, "/")
	must.OK(t, err)
	must.Contains(t, page, "512Ki of 1Mi", "width: 50%", "&lt;script&gt;", "127.0.0.1")
	metrics, err := s.get(t, "/metrics")
	must.OK(t, err)
	must.Contains(t, metrics, `nestfs_volume_used_bytes{volume="/"} 524288`, "nestfs_locks_held 1",
		"nestfs_nfs4_clients 1", `nestfs_calls_total{procedure="getattr",program="nfs4",status="ok"} 1`,
		`nestfs_transferred_bytes_total{procedure="write"} 524288`)
	if problems, err := promlint.New(strings.NewReader(metrics)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("the metrics fail lint: %v %v", problems, err)
	}
	if strings.Contains(page+metrics, "secret-name") || strings.Contains(page+metrics, s.dir) {
		t.Error("a path is given away over HTTP")
	}

	must.Contains(t, succeed(t, "volumes", "--dir", s.dir), "live", "1Mi", "512Ki")
	must.Contains(t, succeed(t, "locks", "--dir", s.dir), "secret-name", `"<script>\x1b"`, "exclusive, whole file")
	must.Contains(t, succeed(t, "locks", "release", "<script>\x1b", "--dir", s.dir), "Freed 1 ")
	must.Contains(t, succeed(t, "locks", "-o", "json", "--dir", s.dir), "[]")
}

// leaveLocks leaves a journal in a data directory, with a lock for each client.
func leaveLocks(t *testing.T, dir string, clients ...string) {
	s, err := nfsserver.Open(nfsserver.Config{Dir: dir})
	must.OK(t, err)
	v, err := s.OpenVolume(nfsserver.VolumeConfig{})
	must.OK(t, err)
	must.OK(t, v.Export("/", nfsserver.ExportOptions{}))
	port, err := s.Listen(nfsserver.NFS, "127.0.0.1", 0)
	must.OK(t, err)
	c, err := nfsclient.Dial(t.Context(), fmt.Sprint("127.0.0.1:", port), 0)
	must.OK(t, err)
	root, err := c.Mount("/")
	must.OK(t, err)
	for _, client := range clients {
		must.OK(t, c.Lock(root, nfsclient.Lock{Client: client}, false))
	}
	must.OK(t, c.Close())
	must.OK(t, s.Shutdown(t.Context()))
}

func TestAStartThatFailsDoesNotHideADamagedJournal(t *testing.T) {
	s := server{t.TempDir(), freePort(t), "127.0.0.1:" + freePort(t)}
	leaveLocks(t, s.dir, "first", "second")
	path := filepath.Join(s.dir, nfsserver.DefaultStateDir, "locks.journal")
	journal, err := os.ReadFile(path)
	must.OK(t, err)
	must.OK(t, os.WriteFile(path, bytes.ReplaceAll(journal, []byte("first"), []byte("fir5t")), 0o600))

	busy, err := net.Listen("tcp", "127.0.0.1:"+s.port)
	must.OK(t, err)
	args := append(onePort[:4:4], "--dir", s.dir, "--http-addr", s.web, "--listen=127.0.0.1", "--nfs-port", s.port)
	out, _ := command(args...).CombinedOutput() // judged by what it says
	must.Contains(t, string(out), "choose another with --nfs-port", "the lock journal is damaged")
	must.OK(t, busy.Close())
	s.run(t, command(args...), "the lock journal is damaged")
}
