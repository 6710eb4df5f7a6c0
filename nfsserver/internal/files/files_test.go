//go:build linux

package files

import (
	"fmt"
	"io/fs"
	"os"
	"testing"

	"github.com/go-git/go-billy/v5"
	"github.com/go-git/go-billy/v5/util"

	"github.com/nestfs/nestfs/nfsserver/internal/volume"
	"github.com/nestfs/nestfs/test/must"
)

// newFiles returns the files of a volume that hides a name, and its directory.
func newFiles(t *testing.T) (billy.Filesystem, *volume.Volume, string) {
	dir := t.TempDir()
	pool, err := volume.NewPool()
	must.OK(t, err)
	t.Cleanup(pool.Close)
	v, err := pool.Open(volume.Config{Dir: dir, Hidden: "hidden", Limit: 1, Durability: volume.None})
	must.OK(t, err)
	t.Cleanup(v.Close)
	must.OK(t, v.Count(t.Context()))
	return New(v, dir), v, dir
}

func wantContent(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); string(got) != want || err != nil {
		t.Errorf("%s holds %.40q, %v; want %.40q", path, got, err, want)
	}
}

func TestEveryChangeIsCountedAndNoLimitRefusesIt(t *testing.T) {
	files, v, _ := newFiles(t)
	const size = 1 << 20
	uses := func(when string, bytes, count int64) {
		t.Helper()
		if u := v.Usage(); u.Bytes != bytes || u.Files != count {
			t.Errorf("%s: %+v, want %d bytes in %d files", when, u, bytes, count)
		}
	}
	f, err := files.Create("f")
	must.OK(t, err)
	_, err = f.Write(make([]byte, size))
	must.OK(t, err)
	uses("after a write", size, 1)
	must.OK(t, f.Truncate(size/2), f.Close(), files.Rename("f", "g"))
	uses("after a truncation", size/2, 1)
	must.OK(t, files.Remove("g"))
	uses("after a removal", 0, 0)
}

func TestNoPathLeadsOutOfTheVolume(t *testing.T) {
	files, _, dir := newFiles(t)
	outside := t.TempDir()
	must.OK(t, files.Symlink(outside, "link"))
	for path, within := range map[string]string{"link/f": outside + "/f", "../../g": "/g"} {
		must.OK(t, util.WriteFile(files, path, []byte(path), 0o644))
		wantContent(t, dir+within, path)
	}
	must.OK(t, files.Remove("link"))
	if entries, err := os.ReadDir(outside); len(entries) > 0 || err != nil {
		t.Errorf("the directory outside has %v, %v", entries, err)
	}
	if _, err := files.Create("hidden"); err == nil {
		t.Error("the hidden name was made")
	}
}

func TestAppendsThroughTwoFilesDoNotOverwriteEachOther(t *testing.T) {
	files, _, dir := newFiles(t)
	var both [2]billy.File
	for i := range both {
		f, err := files.OpenFile("log", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
		must.OK(t, err)
		defer f.Close()
		both[i] = f
	}
	for i := range 4 {
		_, err := fmt.Fprint(both[i%2], i)
		must.OK(t, err)
	}
	wantContent(t, dir+"/log", "0123")
}

func TestChmodSetsTheSpecialBits(t *testing.T) {
	files, _, dir := newFiles(t)
	const mode = fs.ModeSetgid | fs.ModeSticky | 0o770
	must.OK(t, files.MkdirAll("d", 0o700), files.(billy.Chmod).Chmod("d", mode))
	info, err := os.Stat(dir + "/d")
	must.OK(t, err)
	if info.Mode() != fs.ModeDir|mode {
		t.Errorf("the mode is %v", info.Mode())
	}
}
