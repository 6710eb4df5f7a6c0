//go:build linux

package nfsserver

import (
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	gonfs "github.com/willscott/go-nfs"
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/nfsclient"
	"github.com/nestfs/nestfs/test/must"
)

func TestARemovedFilesHandleReachesNoOther(t *testing.T) {
	f := serve(t, &fixture{})
	var old []handle
	for range 200 { // ext4 reuses the inode number nearly every time
		old = append(old, f.file(f.root, "f", "x"))
		must.OK(t, f.Remove(f.root, "f"))
	}
	f.file(f.root, "f", "new")
	for range 2 {
		for _, h := range old {
			must.Is(t, "an old handle", must.ErrOf(f.GetAttr(h)), unix.ESTALE)
		}
		f.restart()
	}
}

func TestChangesBehindTheServersBackShowUp(t *testing.T) {
	f := serve(t, &fixture{})
	a := f.dir(f.root, "a")
	moved, replaced, b := f.file(a, "moved", "one"), f.file(a, "replaced", "old"), f.dir(a, "b")
	must.Equal(t, "names", len(f.list(a, nil)), 3)
	f.restart()
	must.OK(t, f.served.Count(t.Context()))

	must.OK(t, os.Rename(f.path("a/moved"), f.path("a/b/here")))
	must.OK(t, os.Remove(f.path("a/replaced")))
	must.OK(t, os.WriteFile(f.path("a/replaced"), []byte("new"), 0o666))
	must.OK(t, os.Rename(f.path("a/b"), f.path("b")))
	must.OK(t, os.Rename(f.path("a"), f.path("b/a"))) // parent and child have changed places

	must.Equal(t, "a moved file", f.content(moved), "one")
	must.Is(t, "a replaced file", must.ErrOf(f.GetAttr(replaced)), unix.ESTALE)
	must.Equal(t, "its successor", f.content(must.Get(f.lookup(a, "replaced"))(t)), "new")
	must.Equal(t, "the parent", must.Get(f.lookup(a, ".."))(t), b)

	must.Equal(t, "names", len(f.list(a, nil)), 1)
	must.OK(t, os.WriteFile(f.path("b/a/added"), nil, 0o666))
	must.Soon(t, "the added name", func() bool { return len(f.list(a, nil)) == 2 })
	must.OK(t, os.Rename(f.path("b/here"), filepath.Join(t.TempDir(), "out")))
	must.Soon(t, "a file moved out of the volume go stale", func() bool {
		return must.ErrOf(f.GetAttr(moved)) == unix.ESTALE
	})
}

func TestAMountOutlivesAMoveAndARestore(t *testing.T) {
	f := serve(t, &fixture{})
	root, file, before := f.root, f.file(f.root, "f", "data"), must.Get(f.GetAttr(f.root))(t)
	f.stop()
	moved := filepath.Join(t.TempDir(), "moved")
	must.OK(t, os.Rename(f.config.Dir, moved))
	f.config.Dir = moved
	f.start()
	must.Equal(t, "after a move", f.content(file), "data")

	f.stop()
	f.config.Dir += ".copy"
	must.OK(t, exec.Command("cp", "-a", moved, f.config.Dir).Run())
	f.start()
	after := must.Get(f.GetAttr(root))(t)
	must.Equal(t, "the root's ids", [2]uint64{after.FSID, after.Fileid}, [2]uint64{before.FSID, before.Fileid})
	must.Is(t, "a handle from before the restore", must.ErrOf(f.GetAttr(file)), unix.ESTALE)
	must.Equal(t, "the restored file", f.content(must.Get(f.lookup(root, "f"))(t)), "data")
}

func TestAListingGivesEachNameOnceThroughChangesAndRestarts(t *testing.T) {
	f := serve(t, &fixture{volume: VolumeConfig{Durability: None}})
	const stable = 100_000
	for i := range stable {
		must.OK(t, unix.Mknod(f.path(fmt.Sprint("stable", i)), unix.S_IFREG|0o666, 0))
	}
	page := 0
	names := f.list(f.root, func() {
		page++
		if page%700 == 0 {
			f.restart()
		}
		f.file(f.root, fmt.Sprint("new", page), "")
		must.OK(t, os.WriteFile(f.path(fmt.Sprint("behind", page)), nil, 0o666))
		if page > 1 {
			must.OK(t, f.Remove(f.root, fmt.Sprint("new", page-1)))
		}
	})
	slices.Sort(names)
	must.Equal(t, "distinct names", len(slices.Compact(slices.Clone(names))), len(names))
	must.Equal(t, "stable names",
		len(slices.DeleteFunc(names, func(n string) bool { return !strings.HasPrefix(n, "stable") })), stable)
}

func TestListedAttributesFollowOurOwnChangesAtOnce(t *testing.T) {
	f := serve(t, &fixture{})
	h := f.file(f.root, "f", "")
	for size := range uint64(20) {
		must.OK(t, f.SetAttr(h, settings{Size: &size}))
		entries, _, err := f.ReadDir(f.root, 2, 4096, nil)
		must.OK(t, err)
		must.Equal(t, "the listed size", entries[0].Attr.Filesize, size)
	}
	_, _, err := f.ReadDir(f.root, 2, 130, nil)
	must.Is(t, "a reply with no room", err, unix.EMSGSIZE)
}

// Clients hold these across upgrades.
func TestHandlesAndCookiesOfFormat1StayTheSame(t *testing.T) {
	dir := t.TempDir()
	must.OK(t, os.Mkdir(filepath.Join(dir, DefaultStateDir), 0o700))
	must.OK(t, os.WriteFile(filepath.Join(dir, DefaultStateDir, "server.json"),
		[]byte(`{"format":1,"data":{"secret":"S","generations":"handle"}}`), 0o600))
	f := serve(t, &fixture{config: Config{Dir: dir}})
	f.file(f.root, "name", "")
	entries, _, err := f.ReadDir(f.root, 2, 4096, nil)
	must.OK(t, err)
	must.Equal(t, "the root handle and a cookie", fmt.Sprintf("%x %x", f.root, entries[0].Cookie),
		"01eeaea0f3c5f95c88d6aa601a7aa71ec8000000000000000000000000 21b94740ca7a5363")
}

func TestEveryKindOfFile(t *testing.T) {
	f := serve(t, &fixture{volume: VolumeConfig{Durability: Strict}})
	for _, name := range []string{"\xff\xfe\n\x01", " ", "...", ".nfs000001", strings.Repeat("x", 255)} {
		h := f.file(f.root, name, name)
		must.Equal(t, "the file by its name", must.Get(f.lookup(f.root, name))(t), h)
	}
	must.Is(t, "a long name",
		must.ErrOf(f.Create(f.root, strings.Repeat("x", 256), settings{}, true)), unix.ENAMETOOLONG)

	link := must.Get(f.Symlink(f.root, "link", "../\xff"))(t)
	must.Equal(t, "a link's target", must.Get(f.Readlink(link))(t), "../\xff")
	for _, kind := range []gonfs.FileType{gonfs.FileTypeFIFO, gonfs.FileTypeSocket} {
		h := must.Get(f.Mknod(f.root, kind.String(), kind, 0, 0, mode(0o640)))(t)
		must.OK(t, f.SetAttr(h, mode(0o604)))
		attr := must.Get(f.GetAttr(h))(t)
		must.Equal(t, "type and mode", [2]uint32{uint32(attr.Type), attr.FileMode}, [2]uint32{uint32(kind), 0o604})
		must.Is(t, "reading one", must.ErrOf(f.Read(h, make([]byte, 1), 0)), unix.EINVAL)
	}
	must.Is(t, "a device", must.ErrOf(f.Mknod(f.root, "dev", gonfs.FileTypeBlock, 0, 0, mode(0o666))), unix.EPERM)

	big, when := f.file(f.root, "big", ""), time.Unix(1<<30, 123456789)
	must.Get(f.Write(big, []byte("end"), 5<<30, true))(t)
	must.OK(t, f.SetAttr(big, settings{Mtime: &when}))
	attr := must.Get(f.GetAttr(big))(t)
	must.Equal(t, "size", attr.Filesize, 5<<30+3)
	must.Equal(t, "mtime", attr.Mtime, when)
	must.Is(t, "an offset past any file", must.ErrOf(f.Write(big, []byte("x"), 1<<63, false)), unix.EFBIG)
	must.Equal(t, "a read past any file", must.Get(f.Read(big, make([]byte, 9), 1<<63))(t), 0)
}

func TestReadsOfEverySizeAndOffset(t *testing.T) {
	f := serve(t, &fixture{})
	data := make([]byte, 3<<20+5)
	for i := range data {
		data[i] = byte(i * 7 / 3)
	}
	must.OK(t, os.WriteFile(f.path("f"), data, 0o644))
	h := must.Get(f.lookup(f.root, "f"))(t)
	for _, offset := range []int{0, 1, 4096, 2<<20 + 4096, len(data) - 1, len(data)} {
		for _, size := range []int{0, 1, 4096, 5001, 32 << 10, 1<<20 - 1, 1 << 20} {
			buf := make([]byte, size)
			got := buf[:must.Get(f.Read(h, buf, uint64(offset)))(t)]
			must.Equal(t, fmt.Sprint(size, " bytes at ", offset),
				slices.Equal(got, data[offset:min(offset+size, len(data))]), true)
		}
	}
}

func TestTheThreeKindsOfCreate(t *testing.T) {
	f := serve(t, &fixture{})
	h := must.Get(f.CreateExclusive(f.root, "f", 0xfedcba9876543210))(t)
	f.restart()
	must.Equal(t, "the same verifier", must.Get(f.CreateExclusive(f.root, "f", 0xfedcba9876543210))(t), h)
	must.Is(t, "another verifier", must.ErrOf(f.CreateExclusive(f.root, "f", 1)), unix.EEXIST)
	must.Is(t, "guarded", must.ErrOf(f.Create(f.root, "f", settings{}, true)), unix.EEXIST)

	must.Get(f.Write(h, []byte("data"), 0, false))(t)
	must.Equal(t, "unchecked",
		must.Get(f.Create(f.root, "f", settings{Mode: new(uint32(0o777)), Size: new(uint64(2))}, false))(t), h)
	attr := must.Get(f.GetAttr(h))(t)
	must.Equal(t, "only the size is set", [2]uint64{attr.Filesize, uint64(attr.FileMode)}, [2]uint64{2, 0o600})
}

func TestTheVerifierChangesWithTheProcess(t *testing.T) {
	f := serve(t, &fixture{})
	h := f.file(f.root, "f", "")
	written := must.Get(f.Write(h, []byte("x"), 0, false))(t)
	must.Equal(t, "at the commit", must.Get(f.Commit(h))(t), written)
	f.restart()
	must.Equal(t, "the same after a restart", must.Get(f.Commit(h))(t) == written, false)
}

func TestARootThatIsReplacedIsFollowed(t *testing.T) {
	dir := t.TempDir()
	must.OK(t, os.Mkdir(dir+"/v", 0o777))
	f := serve(t, &fixture{config: Config{Dir: dir}, volume: VolumeConfig{Dir: "v"}})
	f.file(f.root, "old", "")
	id := must.Get(f.GetAttr(f.root))(t).Fileid
	must.OK(t, errors.Join(os.Rename(dir+"/v", dir+"/aside"), os.Mkdir(dir+"/v", 0o777)))
	must.Soon(t, "the new root", func() bool { return len(f.list(f.root, nil)) == 0 })
	f.file(f.root, "new", "")
	must.Get(os.Stat(dir + "/v/new"))(t)
	must.Equal(t, "the root's id", must.Get(f.GetAttr(f.root))(t).Fileid, id)
}

func TestHandlesBelowADirectoryThatWasClosedAtARestartHold(t *testing.T) {
	f := serve(t, &fixture{})
	d := f.dir(f.root, "d")
	h := f.file(d, "f", "data")
	must.OK(t, f.SetAttr(d, mode(0o300)))
	f.restart()
	must.OK(t, f.SetAttr(d, mode(0o700)))
	must.Equal(t, "content", f.content(h), "data")
}

func TestHandlesAndLocksInADirectoryPutBackWhileServedOutliveARestart(t *testing.T) {
	for name, setAside := range map[string]func(string) error{
		"moved":   func(path string) error { return os.Rename(path, path+".aside") },
		"removed": os.RemoveAll,
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			must.OK(t, os.Mkdir(dir+"/v", 0o777))
			f := serve(t, &fixture{config: Config{Dir: dir}, volume: VolumeConfig{Dir: "v", Limit: 4 * block}})
			old := f.file(f.root, "old", "data")
			must.OK(t, exec.Command("cp", "-a", dir+"/v", dir+"/copy").Run())
			must.OK(t, errors.Join(setAside(dir+"/v"), os.Rename(dir+"/copy", dir+"/v")))
			must.Soon(t, "the copy", func() bool {
				h, err := f.lookup(f.root, "old")
				return err == nil && h != old
			})
			made, restored := f.file(f.root, "new", "made"), must.Get(f.lookup(f.root, "old"))(t)
			must.OK(t, f.Lock(made, nfsclient.Lock{Client: "first", Exclusive: true}, false))
			must.Equal(t, "room", f.free(), 2*block)

			f.restart()
			must.Equal(t, "contents", f.content(made)+f.content(restored), "madedata")
			second := nfsclient.Lock{Client: "second", Exclusive: true}
			must.Is(t, "a second owner", f.Lock(must.Get(f.lookup(f.root, "new"))(t), second, false), unix.EAGAIN)
			must.Is(t, "a handle from before", must.ErrOf(f.GetAttr(old)), unix.ESTALE)
		})
	}
}

func TestAnUncheckedCreateSucceedsBesideARemove(t *testing.T) {
	f := serve(t, &fixture{volume: VolumeConfig{Durability: None}})
	var wg sync.WaitGroup
	for range 4 {
		c := must.Get(nfsclient.Dial(t.Context(), f.addr, 0))(t)
		defer c.Close()
		wg.Go(func() {
			for range 500 {
				if _, err := c.Create(f.root, "f", settings{Size: new(uint64(0))}, false); err != nil {
					t.Error("creating:", err)
				}
				if err := c.Remove(f.root, "f"); err != nil && err != unix.ENOENT {
					t.Error("removing:", err)
				}
			}
		})
	}
	wg.Wait()
}

func TestTheLargestFileSizeIsTrue(t *testing.T) {
	f := serve(t, &fixture{})
	largest := must.Get(f.MaxFileSize(f.root))(t)
	for _, size := range []uint64{largest + 1, math.MaxUint64} {
		must.Is(t, "creating a larger file", must.ErrOf(f.Create(f.root, "f", settings{Size: &size}, true)), unix.EFBIG)
		must.Equal(t, "names on the disk, with the state directory", len(must.Get(os.ReadDir(f.path()))(t)), 1)
	}
	h := must.Get(f.Create(f.root, "f", settings{Size: &largest}, true))(t)
	must.Equal(t, "the size", must.Get(f.GetAttr(h))(t).Filesize, largest)
	must.Is(t, "writing past it", must.ErrOf(f.Write(h, []byte("x"), largest, false)), unix.EFBIG)
}
