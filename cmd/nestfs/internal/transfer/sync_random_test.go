//go:build linux

package transfer_test

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/copytest"
	"github.com/nestfs/nestfs/test/must"
)

// An editor changes trees at random. It has so few names that its edits often meet.
type editor struct {
	*rand.Rand
	t *testing.T
	// now is a clock that gives each version of a file a time of its own.
	now time.Time
}

// place returns a name, which may exist, in one of a tree's directories.
func (e *editor) place(top string) string {
	var dirs []string
	must.OK(e.t, filepath.WalkDir(top, func(at string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() {
			dirs = append(dirs, at)
		}
		return err
	}))
	return dirs[e.IntN(len(dirs))] + "/" + string("abcd"[e.IntN(4)])
}

func (e *editor) edit(top string) {
	at, other := e.place(top), e.place(top)
	old, err := os.Lstat(at)
	isFile := err == nil && old.Mode().IsRegular()
	// An edit that the tree does not allow just fails.
	switch e.IntN(12) {
	case 0, 1, 2, 3:
		if err != nil || isFile {
			must.OK(e.t, os.WriteFile(at, fmt.Append(nil, e.IntN(20)), 0o644))
			e.now = e.now.Add(time.Second)
			copytest.SetTime(e.t, at, e.now)
		}
	case 4:
		_ = os.Mkdir(at, 0o755)
	case 5:
		_ = os.Symlink(filepath.Base(other), at)
	case 6, 7:
		_ = os.Link(at, other)
	case 8:
		_ = os.Rename(at, other)
	case 9:
		must.OK(e.t, os.RemoveAll(at))
		if e.IntN(3) == 0 {
			must.OK(e.t, unix.Mkfifo(at, 0o600))
		}
	case 10:
		if err == nil && old.Mode()&fs.ModeSymlink == 0 {
			must.OK(e.t, os.Chmod(at, 0o700|fs.FileMode(e.IntN(0o100))))
		}
	case 11:
		_ = os.Lchown(at, e.IntN(3), e.IntN(3))
	}
}

func TestRandomTreesEndUpAlike(t *testing.T) {
	for seed, o := range []copytest.Options{{}, {NoNFS4: true}} {
		onEachRoute(t, o, func(t *testing.T, r route) {
			e := editor{rand.New(rand.NewPCG(uint64(seed), uint64(len(t.Name())))), t, time.Unix(1e9, 0)}
			for range 25 {
				for range e.IntN(20) {
					e.edit(r.fromDir)
				}
				for range e.IntN(6) {
					e.edit(r.toDir)
				}
				r.showEdits()
				isUnchanged := copytest.Unchanged(t, r.fromDir)
				changes := synced(t, r.from, r.to, deleting)
				isUnchanged()
				copytest.SameContents(t, r.toDir, r.fromDir)
				must.Equal(t, "after "+strings.ReplaceAll(changes, ", ", "\n"), synced(t, r.from, r.to, deleting), "")
			}
		})
	}
}
