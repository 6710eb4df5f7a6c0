//go:build linux

package tree

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/listing"
	"github.com/nestfs/nestfs/nfsserver/internal/wait"
	"github.com/nestfs/nestfs/test/must"
)

func TestClimbingDoesNotFollowADirectoryOutOfTheVolume(t *testing.T) {
	f := open(t)
	dirs := f.chain(2 * longWay)
	parent, child := dirs[len(dirs)-2], dirs[len(dirs)-1]
	want := must.Get(f.stat(parent))(t).Ino
	f.Files.CloseAll()
	held := must.Get(f.Open(child, wait.Patience{}))(t)
	defer held.Release()
	f.Files.CloseAll()
	must.OK(t, os.Rename(must.Get(os.Readlink(disk.ProcPath(held.FD)))(t), t.TempDir()+"/moved"))
	must.Equal(t, "the directory that held it", must.Get(f.stat(parent))(t).Ino, want)
}

func TestClimbingTrustsNoDirectoryPastItsEpoch(t *testing.T) {
	f := open(t)
	dirs := f.chain(2 * longWay)
	held := must.Get(f.Open(dirs[len(dirs)-1], wait.Patience{}))(t)
	defer held.Release()
	f.Files.CloseAll()
	must.OK(t, os.Rename(f.path("d"), t.TempDir()+"/moved"))
	f.Clock.Epoch.Add(1)
	must.Is(t, "a directory that has left the volume", must.ErrOf(f.stat(dirs[len(dirs)-2])), unix.ESTALE)
}

func TestACopyInPlaceOfTheRootMakesRefsStale(t *testing.T) {
	f := open(t)
	file, old := f.file(inode.Root, "f"), t.TempDir()+"/old"
	must.OK(t, os.Rename(f.Dir, old), os.Mkdir(f.Dir, 0o700), os.Rename(old+"/f", f.path("f")))
	f.Clock.Epoch.Add(1)
	must.Equal(t, "the root's id", must.Get(f.stat(inode.Root))(t).Ino, rootFileID)
	must.Is(t, "an old Ref", must.ErrOf(f.stat(file)), unix.ESTALE)
	f.count()
	must.Equal(t, "files", f.Usage().Files, 1)
}

func TestTheServersOwnNamesCannotBeSeen(t *testing.T) {
	f := open(t)
	f.file(f.dir(inode.Root, "d"), "hidden") // it is the server's only in the root
	root := must.Get(f.Open(inode.Root, wait.Patience{}))(t)
	defer root.Release()
	for _, name := range []string{"hidden", "HIDDEN", StagingName} {
		must.OK(t, os.WriteFile(f.path(name), nil, 0o600))
		must.Is(t, name, must.ErrOf(f.Child(root, name)), unix.ENOENT)
	}
	l := must.Get(f.Listing(root, &inode.Attr{}, false, wait.Patience{}))(t)
	must.Equal(t, "names that are listed", len(l.After(0, make([]*listing.Name, 0, 9))), 1)
}
