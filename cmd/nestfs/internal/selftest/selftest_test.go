//go:build linux

package selftest

import (
	"errors"
	"io/fs"
	"testing"

	"github.com/nestfs/nestfs/test/copytest"
	"github.com/nestfs/nestfs/test/must"
)

func TestAWorkingDirectoryPassesAndIsLeftEmpty(t *testing.T) {
	dir := t.TempDir()
	must.OK(t, Run(t.Context(), dir))
	copytest.HasNames(t, dir)
}

func TestAMissingDirectoryFails(t *testing.T) {
	if err := Run(t.Context(), t.TempDir()+"/missing"); !errors.Is(err, fs.ErrNotExist) {
		t.Fatal(err)
	}
}
