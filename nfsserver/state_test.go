//go:build linux

package nfsserver

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/nestfs/nestfs/test/must"
)

func TestGitIgnoresTheStateDirectory(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		must.Skip(t, "%v", err)
	}
	f := serve(t, &fixture{})
	f.file(f.root, "mine", "")
	must.OK(t, exec.Command("git", "-C", f.config.Dir, "init").Run())
	offered := must.Get(exec.Command("git", "-C", f.config.Dir, "status", "--porcelain").Output())(t)
	must.Equal(t, "what git offers to commit", string(offered), "?? mine\n")
}

func TestADirectoryThatTheUserLendsForStateIsNotHiddenFromGit(t *testing.T) {
	lent := t.TempDir()
	serve(t, &fixture{config: Config{StateDir: lent}})
	must.Is(t, "its .gitignore", must.ErrOf(os.Stat(filepath.Join(lent, ".gitignore"))), os.ErrNotExist)
}
