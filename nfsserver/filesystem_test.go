//go:build linux

package nfsserver

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"testing"

	"github.com/go-git/go-billy/v5"
	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-billy/v5/util"

	"github.com/nestfs/nestfs/test/must"
)

// exercise uses a file system in every way that changes it, and says what came of that.
func exercise(t *testing.T, files billy.Filesystem) (story string) {
	note := func(err error) {
		story += fmt.Sprintln(err == nil, errors.Is(err, fs.ErrExist), errors.Is(err, fs.ErrNotExist))
	}
	write := func(path string, flag int, data string) {
		f, err := files.OpenFile(path, os.O_RDWR|flag, 0o666)
		note(err)
		if err == nil {
			must.Get(io.WriteString(f, data))(t)
			must.Get(io.WriteString(f, data))(t)
			must.OK(t, f.Close())
		}
	}
	write("a/b/f", 0, "missing")
	write("a/b/f", os.O_CREATE, "first")
	write("a/b/f", os.O_CREATE|os.O_EXCL, "taken")
	write("a/b/f", 0, "x")
	write("a/b/f", os.O_APPEND, "end")
	note(files.Symlink("/a/b", "links/b"))
	write("links/b/g", os.O_CREATE, "long")
	write("../../a/b/g", os.O_TRUNC, "s")
	note(files.MkdirAll("c/d", 0o750))
	note(files.MkdirAll("c/d", 0o700))
	note(files.MkdirAll("a/b/f", 0o700))
	note(files.Remove("c"))
	note(files.Remove("c/d"))
	note(files.Remove("c/d"))
	note(files.Remove("."))
	note(files.(billy.Chmod).Chmod("a/b/g", 0o600))
	must.OK(t, util.WriteFile(must.Get(files.Chroot("a"))(t), "../inner", []byte("inner"), 0o444))

	temporary := must.Get(files.TempFile("tmp", "t"))(t)
	must.Get(io.WriteString(temporary, "temporary"))(t)
	must.OK(t, errors.Join(temporary.Truncate(4), temporary.Close()))
	note(files.Rename(temporary.Name(), "e/kept"))

	must.OK(t, util.Walk(files, ".", func(path string, info fs.FileInfo, err error) error {
		if path != "." && err == nil {
			content, _ := util.ReadFile(files, path)
			story += fmt.Sprintln(path, info.Mode(), string(content))
		}
		return err
	}))
	return story
}

func TestAVolumesFilesystemActsLikeADirectory(t *testing.T) {
	f := serve(t, &fixture{config: Config{StateDir: t.TempDir()}, volume: VolumeConfig{RootSquash: true}})
	must.Equal(t, "the story",
		exercise(t, f.served.Filesystem()), exercise(t, osfs.New(t.TempDir(), osfs.WithBoundOS())))
	f.checkUsage()
}

func TestAVolumesFilesystemIsCountedAndSeenAtOnce(t *testing.T) {
	f := serve(t, &fixture{volume: VolumeConfig{Limit: block}})
	must.Equal(t, "names", len(f.list(f.root, nil)), 0)
	must.OK(t, util.WriteFile(f.served.Filesystem(), "f", make([]byte, 3*block), 0o644))
	must.Equal(t, "use, which no limit bounds", f.served.Usage().Bytes, 3*block)
	must.Equal(t, "names", fmt.Sprint(f.list(f.root, nil)), "[f]")
}
