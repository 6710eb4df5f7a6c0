//go:build linux

package nfsserver

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/nfsclient"
	"github.com/nestfs/nestfs/test/must"
)

// twoVolumes serves a at / and b at a path that is not listed.
func twoVolumes(t *testing.T) (f *fixture, other *Volume, otherRoot handle) {
	dir := t.TempDir()
	must.OK(t, os.Mkdir(filepath.Join(dir, "a"), 0o777))
	must.OK(t, os.Mkdir(filepath.Join(dir, "b"), 0o777))
	f = serve(t, &fixture{config: Config{Dir: dir}, volume: VolumeConfig{Dir: "a"}})
	other = must.Get(f.server.OpenVolume(VolumeConfig{Dir: "b"}))(t)
	must.OK(t, other.Export("/export/b", ExportOptions{}))
	return f, other, must.Get(f.Mount("/export/b"))(t)
}

func TestNothingLeadsOutOfAVolume(t *testing.T) {
	f, _, b := twoVolumes(t)
	secret := f.file(b, "secret", "theirs")
	must.Equal(t, "the root's parent", must.Get(f.lookup(f.root, ".."))(t), f.root)
	for _, name := range []string{"../b", "", "/", "x\x00y"} {
		must.Is(t, "looking up "+name, must.ErrOf(f.lookup(f.root, name)), unix.EACCES)
		must.Is(t, "creating "+name, must.ErrOf(f.Mkdir(f.root, name, settings{})), unix.EACCES)
	}
	link := must.Get(f.Symlink(f.root, "link", f.path("b")))(t)
	must.Is(t, "through a symlink", must.ErrOf(f.lookup(link, "secret")), unix.ENOTDIR)
	must.Is(t, "mounting a symlink", must.ErrOf(f.Mount("/link")), unix.ENOTDIR)
	must.Is(t, "mounting upwards", must.ErrOf(f.Mount("/../b")), unix.ENOENT)
	before := must.Get(os.Stat(f.path("b")))(t)
	must.OK(t, f.SetAttr(link, settings{Mode: new(uint32(0)), Mtime: new(must.Get(f.GetAttr(b))(t).Atime)}))
	after := must.Get(os.Stat(f.path("b")))(t)
	must.Equal(t, "a symlink's target", fmt.Sprint(after.Mode(), after.ModTime()),
		fmt.Sprint(before.Mode(), before.ModTime()))

	must.Is(t, "a link across volumes", f.Link(secret, f.root, "mine"), unix.EXDEV)
	must.Is(t, "a rename across volumes", f.Rename(b, "secret", f.root, "mine"), unix.EXDEV)
	must.Is(t, "their inode under our id", must.ErrOf(f.GetAttr(f.root[:17]+secret[17:])), unix.ESTALE)
	must.Is(t, "renaming onto ..", f.Rename(f.root, "link", f.root, ".."), unix.EINVAL)
}

func TestASymlinkSwappedInDuringCallsLeadsNowhere(t *testing.T) {
	f, _, b := twoVolumes(t)
	f.file(b, "f", "theirs")
	dir := f.dir(f.root, "d")
	file := f.file(dir, "f", "ours")
	must.Get(f.Symlink(f.root, "l", "../b"))(t)
	var wg sync.WaitGroup
	wg.Go(func() {
		for range 300 {
			for _, move := range [][2]string{{"d", "t"}, {"l", "d"}, {"d", "l"}, {"t", "d"}} {
				if err := f.Rename(f.root, move[0], f.root, move[1]); err != nil {
					t.Error(err)
				}
			}
		}
	})
	for i := range 1000 {
		must.Equal(t, "content", f.content(file), "ours")
		f.file(dir, fmt.Sprint(i), "") // these push the file out of the cache of open files
	}
	wg.Wait()
	must.Equal(t, "the other volume's names", len(f.list(b, nil)), 1)
}

func TestTheStateDirectoryIsOutOfSight(t *testing.T) {
	f := serve(t, &fixture{})
	f.file(f.root, "f", "")
	must.Equal(t, "names", fmt.Sprint(f.list(f.root, nil)), "[f]")
	must.Is(t, "lookup", must.ErrOf(f.lookup(f.root, DefaultStateDir)), unix.ENOENT)
	must.Is(t, "mount", must.ErrOf(f.Mount("/"+DefaultStateDir)), unix.ENOENT)
	must.Is(t, "rmdir", f.Rmdir(f.root, DefaultStateDir), unix.ENOENT)
	must.Is(t, "rename away", f.Rename(f.root, DefaultStateDir, f.root, "x"), unix.ENOENT)
	must.Is(t, "rename over", f.Rename(f.root, "f", f.root, DefaultStateDir), unix.EACCES)
	f.dir(f.dir(f.root, "below"), DefaultStateDir)
}

func TestWhatACrashLeftHalfMadeIsInNobodysWay(t *testing.T) {
	f := serve(t, &fixture{})
	dir := f.dir(f.root, "d")
	leave := func() { must.OK(t, os.WriteFile(f.path("d", ".nestfs-staging"), nil, 0o600)) }
	leave()
	must.Equal(t, "names", len(f.list(dir, nil)), 0)
	must.Get(f.CreateExclusive(dir, "f", 1))(t)
	must.OK(t, f.Remove(dir, "f"))
	leave()
	must.OK(t, f.Rmdir(f.root, "d"))
}

func TestUnexportCutsAClientOff(t *testing.T) {
	f, other, b := twoVolumes(t)
	h := f.file(b, "f", "")
	must.OK(t, f.Lock(h, nfsclient.Lock{Client: "c", Exclusive: true}, false))
	must.OK(t, other.Export("/next", ExportOptions{}))
	other.Unexport("/export/b")
	must.Is(t, "a write", must.ErrOf(f.Write(h, []byte("x"), 0, true)), unix.ESTALE)
	must.Equal(t, "locks", len(f.server.Locks()), 0)
	must.Equal(t, "through the other path", f.content(must.Get(f.lookup(must.Get(f.Mount("/next"))(t), "f"))(t)), "")
	must.Equal(t, "listed exports", strings.Join(f.server.exports.Listed(), " "), "/")
}

func TestReadOnlyRefusesEveryChange(t *testing.T) {
	f := serve(t, &fixture{})
	h := f.file(f.root, "f", "data")
	f.config.ReadOnly = true
	f.restart()
	for i, err := range []error{
		must.ErrOf(f.Write(h, []byte("x"), 0, false)), f.SetAttr(h, mode(0)),
		must.ErrOf(f.Create(f.root, "g", settings{}, false)),
		must.ErrOf(f.Mkdir(f.root, "g", settings{})), must.ErrOf(f.Symlink(f.root, "g", "f")),
		must.ErrOf(f.Mknod(f.root, "g", 7, 0, 0, settings{})),
		f.Remove(f.root, "f"), f.Rmdir(f.root, "f"), f.Rename(f.root, "f", f.root, "g"), f.Link(h, f.root, "g"),
		f.Lock(h, nfsclient.Lock{Exclusive: true}, false),
	} {
		must.Is(t, fmt.Sprint("change ", i), err, unix.EROFS)
	}
	must.Equal(t, "ACCESS", must.Get(f.Access(h))(t), 0x01)
	must.Equal(t, "content", f.content(h), "data")
	must.OK(t, f.Lock(h, nfsclient.Lock{}, false))
}

func TestAllowHoldsForEveryProgram(t *testing.T) {
	f := serve(t, &fixture{})
	root := f.root
	for network, want := range map[string]error{"10.0.0.0/8": rpc.ErrDenied, "127.0.0.0/8": nil} {
		f.config.Allow = []netip.Prefix{netip.MustParsePrefix(network)}
		f.restart()
		for i, err := range []error{
			must.ErrOf(f.Mount("/")), must.ErrOf(f.GetAttr(root)), must.ErrOf(f.LockPort()),
			f.TestLock(root, nfsclient.Lock{}),
		} {
			must.Is(t, fmt.Sprint("program ", i, " with ", network), err, want)
		}
	}
}

func TestOpenNamesWhatIsWrong(t *testing.T) {
	f := serve(t, &fixture{})
	withRecord := func(name, content string) Config {
		dir := t.TempDir()
		must.OK(t, os.Mkdir(filepath.Join(dir, DefaultStateDir), 0o700))
		path := filepath.Join(dir, DefaultStateDir, name)
		must.OK(t, os.WriteFile(path, []byte(content), 0o600))
		t.Cleanup(func() { must.Equal(t, "the refused file", string(must.Get(os.ReadFile(path))(t)), content) })
		return Config{Dir: dir}
	}
	deep := t.TempDir()
	for _, c := range []struct {
		want   string
		config Config
	}{
		{"does not exist", Config{Dir: f.path("missing")}},
		{"another nestfs is serving", Config{Dir: f.path(), StateDir: t.TempDir()}},
		{"could not be hidden", Config{Dir: deep, StateDir: filepath.Join(deep, "a", "b")}},
		{"newer nestfs", withRecord("server.json", `{"format":2,"data":[]}`)},
		{"newer nestfs", withRecord("locks.journal", "nestlock\x00\x00\x00\x05")},
		{"damaged", withRecord("server.json", `{"format":1,`)},
	} {
		if _, err := Open(c.config); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
