//go:build linux

package nfsserver

import (
	"fmt"
	"os"
	"testing"

	gonfs "github.com/willscott/go-nfs"
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/must"
)

func TestDeviceFilesAreForUnsquashedRootWhereTheyAreAllowed(t *testing.T) {
	f := serve(t, &fixture{volume: VolumeConfig{Devices: true, Durability: Strict, Limit: 4 * block}})
	f.needRealOwners()
	if !f.server.CanMakeDevices() {
		must.Skip(t, "this test needs CAP_MKNOD")
	}
	const char = gonfs.FileTypeCharacter
	// Major 60 is set aside for experiments, so these lead to no driver.
	for _, kind := range []gonfs.FileType{char, gonfs.FileTypeBlock} {
		owned := settings{Mode: new(uint32(0o640)), UID: new(uint32(5))}
		h := must.Get(f.Mknod(f.root, kind.String(), kind, 60, 70_000, owned))(t)
		f.restart()
		attr := must.Get(f.GetAttr(h))(t)
		must.Equal(t, "type and numbers", fmt.Sprint(attr.Type, attr.SpecData), fmt.Sprint(kind, " [60 70000]"))
		must.Equal(t, "owner and mode", f.owned(h), "5:0 0640")
		must.Equal(t, "a device on the disk",
			must.Get(os.Lstat(f.path(kind.String())))(t).Mode()&os.ModeDevice, os.ModeDevice)
		must.Is(t, "reading it", must.ErrOf(f.Read(h, make([]byte, 1), 0)), unix.EINVAL)
		must.Is(t, "writing it", must.ErrOf(f.Write(h, []byte("x"), 0, false)), unix.EINVAL)
		must.Is(t, "truncating it", f.SetAttr(h, settings{Size: new(uint64(0))}), unix.EINVAL)
	}
	must.Equal(t, "room", f.free(), 2*block)
	must.Is(t, "a number that Linux lacks",
		must.ErrOf(f.Mknod(f.root, "d", char, 1<<12, 0, settings{})), unix.EINVAL)
	must.Is(t, "another user", must.ErrOf(f.As(1, 0).Mknod(f.root, "d", char, 60, 0, settings{})), unix.EPERM)
	f.served.SetDevices(false)
	must.Is(t, "once they are off", must.ErrOf(f.Mknod(f.root, "d", char, 60, 0, settings{})), unix.EPERM)
	f.served.SetDevices(true)
	f.served.SetRootSquash(true)
	must.Is(t, "squashed root", must.ErrOf(f.Mknod(f.root, "d", char, 60, 0, settings{})), unix.EPERM)
}
