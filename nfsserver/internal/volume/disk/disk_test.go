//go:build linux

package disk

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/test/must"
)

const block = inode.BlockSize

func create(t *testing.T, path string) int {
	fd := must.Get(unix.Open(path, unix.O_CREAT|unix.O_RDWR|unix.O_CLOEXEC, 0o600))(t)
	t.Cleanup(func() { unix.Close(fd) })
	return fd
}

func TestWhatAFileCountsFor(t *testing.T) {
	regular := func(size, used uint64) inode.Attr { return inode.Attr{Mode: unix.S_IFREG, Size: size, Used: used} }
	exact := Traits{CountsBlocks: true}
	for rule, c := range map[string]struct {
		traits Traits
		file   inode.Attr
		extras Extras
		blocks int64
	}{
		"an empty file costs a block":     {exact, regular(0, 0), Extras{}, 1},
		"holes are free":                  {exact, regular(9*block, 2*block), Extras{}, 2},
		"unless blocks cannot be trusted": {Traits{}, regular(9*block, 2*block), Extras{}, 9},
		"the disk's overhead is free":     {exact, regular(block+1, 5*block), Extras{}, 2},
		"so is preallocation":             {exact, regular(9*block, 5*block), Extras{preallocated: 2 * block}, 3},
		"attributes are not":              {exact, regular(block, 2*block), Extras{Xattrs: true}, 2},
		"a directory costs its blocks":    {exact, inode.Attr{Mode: unix.S_IFDIR, Used: 3 * block}, Extras{}, 3},
	} {
		must.Equal(t, rule, c.traits.Charge(&c.file, c.extras), c.blocks*block)
	}
}

func TestHolesAreFoundAndDataIsCopiedToTheSamePlace(t *testing.T) {
	const far = 1 << 20
	dir := t.TempDir()
	from, to := create(t, dir+"/from"), create(t, dir+"/to")
	if !traitsOf(from).CountsBlocks {
		t.Skip("this file system cannot find holes")
	}
	must.OK(t, WriteAll(from, bytes.Repeat([]byte{1}, block), far), Truncate(from, 2*far), Truncate(to, 2*far))
	data := FirstData(from, Span{0, 2 * far})
	must.Equal(t, "the data", data, Span{far, block})
	must.Equal(t, "the data after it", FirstData(from, Between(data.End(), 2*far)).Length, 0)
	must.Equal(t, "the holes", Holes(from, 0, 2*far), 2*far-block)
	must.OK(t, CopyRange(from, to, data))
	same := bytes.Equal(must.Get(os.ReadFile(dir+"/from"))(t), must.Get(os.ReadFile(dir+"/to"))(t))
	must.Equal(t, "the copy is the same", same, true)
}

func TestSettingsThatAreAbsentStayAsTheyAre(t *testing.T) {
	fd := create(t, t.TempDir()+"/f")
	atime, mtime := inode.Time{Sec: 1}, inode.Time{Sec: 2}
	must.OK(t, Apply(fd, inode.Settings{Mode: inode.Some[uint32](0o640), Atime: inode.Some(atime)}))
	must.OK(t, Apply(fd, inode.Settings{Mtime: inode.Some(mtime)}))
	st := must.Get(StatAt(fd, ""))(t)
	must.Equal(t, "the mode", st.Mode, unix.S_IFREG|0o640)
	must.Equal(t, "the times", [...]inode.Time{st.Atime, st.Mtime}, [...]inode.Time{atime, mtime})
}

func TestADirectoryIsReadWithoutItsDots(t *testing.T) {
	dir := t.TempDir()
	must.OK(t, os.Mkdir(dir+"/d", 0o700))
	opened := must.Get(os.Open(dir))(t)
	defer opened.Close()
	var names string
	must.OK(t, (&SlowCalls{Getdents: unix.Getdents}).ReadEntries(int(opened.Fd()), func(e Entry) error {
		names += fmt.Sprint(string(e.Name), " ", e.MayBeDir)
		return nil
	}))
	must.Equal(t, "entries", names, "d true")
}

func TestAnOwnerOpensWhatItMadeReadOnly(t *testing.T) {
	pin := create(t, t.TempDir()+"/f")
	must.OK(t, unix.Fchmod(pin, 0o400))
	must.OK(t, <-must.WithoutPrivilege(func() error {
		fd, err := OpenAsOwner(pin, unix.O_RDWR)
		return cmp.Or(err, WriteAll(fd, []byte("x"), 0), unix.Close(fd))
	}))
	must.Equal(t, "the mode, afterwards", must.Get(StatAt(pin, ""))(t).Mode&0o7777, 0o400)
}
