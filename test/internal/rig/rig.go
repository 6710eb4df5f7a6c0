// Package rig runs the real nestfs binary for tests and benchmarks, and gives
// them the places that it needs: a network namespace, or an emulated machine
// whose kernel has an NFS client.
package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nestfs/nestfs/test/must"
)

// binaryVariable names a nestfs binary to use instead of building one.
const binaryVariable = "RIG_BINARY"

// Root returns the directory that holds go.mod.
func Root() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("no go.mod above the working directory: run this inside the checkout")
}

// Build returns the path of a nestfs binary made from the checkout, or the
// path in RIG_BINARY if that is set.
func Build() (string, error) { return build() }

var build = sync.OnceValues(func() (string, error) {
	if path := os.Getenv(binaryVariable); path != "" {
		return filepath.Abs(path)
	}
	root, err := Root()
	if err != nil {
		return "", err
	}
	// At a fixed path, go build finds its last result and skips the link.
	path := filepath.Join(root, "dist", "test", "nestfs")
	cmd := exec.Command("go", "build", "-o", path, "./cmd/nestfs")
	cmd.Dir = root
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build nestfs: %w\n%s", err, out)
	}
	return path, nil
})

// Binary is Build for tests.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := Build()
	must.OK(t, err)
	return path
}

// Need calls must.Skip unless every program is installed.
func Need(t testing.TB, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			must.Skip(t, "this test needs %s, which is not installed", program)
		}
	}
}

// NeedRoot calls must.Skip unless the test runs as root.
func NeedRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		must.Skip(t, "this test needs root")
	}
}

// Dir is like t.TempDir, but every user can reach the directory and its path
// is short enough for a Unix socket.
func Dir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "rig")
	must.OK(t, err)
	t.Cleanup(func() {
		if err := os.RemoveAll(dir); err != nil {
			t.Error(err)
		}
	})
	must.OK(t, os.Chmod(dir, 0o755))
	return dir
}

// Run runs a program and returns its output, trimmed. It ends the test if the
// program fails.
func Run(t testing.TB, program string, args ...string) string {
	t.Helper()
	return Output(t, exec.Command(program, args...))
}

// Output is Run for a command that the caller has prepared.
func Output(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

// Eventually calls check until it returns nil, and ends the test with its last
// error if that takes longer than limit.
func Eventually(t testing.TB, limit time.Duration, check func() error) {
	t.Helper()
	deadline := time.Now().Add(limit)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("after %v: %v", limit, err)
		}
		time.Sleep(100 * time.Millisecond)
	}
}
