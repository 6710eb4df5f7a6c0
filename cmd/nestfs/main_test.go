//go:build linux

package main

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/nestfs/nestfs/test/must"
)

// The test binary is also the command, so that tests see real exits and signals.
func TestMain(m *testing.M) {
	if os.Getenv("BE_NESTFS") != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func command(args ...string) *exec.Cmd {
	self, _ := os.Executable()
	cmd := exec.Command(self, args...)
	cmd.Env = []string{"BE_NESTFS=1", "HOME=/nonexistent"}
	return cmd
}

func succeed(t *testing.T, args ...string) string {
	t.Helper()
	out, err := command(args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", args, err, out)
	}
	return string(out)
}

func freePort(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must.OK(t, err)
	defer l.Close()
	return fmt.Sprint(l.Addr().(*net.TCPAddr).Port)
}

var onePort = []string{"serve", "--mount-port=0", "--lock-port=0", "--portmap-port=0"}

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

func refuses(t *testing.T, input []byte, want string, args ...string) {
	t.Helper()
	cmd := command(args...)
	cmd.Stdin = bytes.NewReader(input)
	out, err := cmd.CombinedOutput()
	// A server that a test keeps to version 3 also draws a warning.
	if err == nil || bytes.Count(out, []byte("\n")) != 1+bytes.Count(out, []byte("NFSv4.2 is off")) {
		t.Fatalf("%v did not fail in one line: %v\n%s", args, err, out)
	}
	must.Contains(t, string(out), want)
}
