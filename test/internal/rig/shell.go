package rig

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Sh runs a script in a directory, as a user if one is given, and returns its output.
func Sh(t testing.TB, dir, script string, uid ...string) string {
	t.Helper()
	return Output(t, Shell(dir, script, uid...))
}

// Shell prepares the command that Sh runs.
func Shell(dir, script string, uid ...string) *exec.Cmd {
	argv := []string{"bash", "-euo", "pipefail", "-c", script}
	for _, id := range uid {
		argv = append([]string{"setpriv", "--reuid", id, "--regid", id, "--clear-groups"}, argv...)
	}
	// Env enters the directory. If exec did, a mount that waits for its server would stop the garbage collector,
	// and with it the test that is to start that server.
	cmd := exec.Command("env", append([]string{"-C", dir}, argv...)...)
	bin, _ := filepath.Glob("/usr/lib/postgresql/*/bin")
	cmd.Env = append(os.Environ(), "HOME="+dir, "LC_ALL=C", "PATH="+strings.Join(append(bin, os.Getenv("PATH")), ":"))
	return cmd
}
