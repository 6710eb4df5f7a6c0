//go:build kernel

package kernel

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/nfsclient"
	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/must"
)

// newDisk mounts a new file system from a loop device, and returns how to mount it again.
func newDisk(t *testing.T, kind, size string) (dir string, remount func()) {
	image, dir := filepath.Join(t.TempDir(), "disk.img"), rig.MountPoint(t)
	mount := fmt.Sprintf("mount -o loop %s %s", image, dir)
	sh(t, "/", fmt.Sprintf("truncate -s %s %s; mkfs.%s -q %[2]s; %[4]s", size, image, kind, mount))
	return dir, func() {
		// Another loop device is taken first, so the disk comes back under a new number.
		sh(t, "/", fmt.Sprintf("umount %s; spare=$(losetup -f --show /bin/sh -r); %s; losetup -d $spare", dir, mount))
	}
}

// cutPower stops a file system without writing its data or its log.
func cutPower(t *testing.T, dir string) {
	const shutdown, noLogFlush = 0x8004587d, 2
	f := must.Get(os.Open(dir))(t)
	defer f.Close()
	must.OK(t, unix.IoctlSetPointerInt(int(f.Fd()), shutdown, noLogFlush))
}

func TestHandlesOutliveARestartOnEachFileSystem(t *testing.T) {
	rig.Need(t, "mkfs.xfs", "bindfs")
	rig.InNamespace(t, func(t *testing.T) {
		mounted := func(script string) func(*testing.T) (string, func()) {
			return func(t *testing.T) (string, func()) {
				below := t.TempDir()
				dir := rig.MountPoint(t)
				sh(t, below, "mkdir lower upper work; "+script+" "+dir)
				return dir, func() {}
			}
		}
		for name, prepare := range map[string]func(*testing.T) (string, func()){
			"ext4":    func(t *testing.T) (string, func()) { return newDisk(t, "ext4", "64M") },
			"XFS":     func(t *testing.T) (string, func()) { return newDisk(t, "xfs", "320M") },
			"tmpfs":   mounted("mount -t tmpfs none"),
			"overlay": mounted("mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work none"),
			"FUSE":    mounted("bindfs lower"),
		} {
			t.Run(name, func(t *testing.T) {
				dir, move := prepare(t)
				s := rig.Serve(t, &rig.Server{Dir: dir, Args: []string{"--size=1Mi"}})
				c, root := rig.Connect(t, s.Addr(), "/")
				file := rig.Put(t, c.As(5, 5),
					must.Get(c.Mkdir(root, "d", nfsclient.Settings{Mode: new(uint32(0o777))}))(t), "f", "data")
				s.Kill()
				move()
				must.OK(t, s.Start())
				c, _ = rig.Connect(t, s.Addr(), "/")
				if strings.Contains(s.Output(), "neither file handles nor birth times") && name == "FUSE" {
					file = rig.Lookup(t, c, rig.Lookup(t, c, root, "d"), "f")
				}
				must.Equal(t, "content", rig.Content(t, c, file), "data")
				_, err := c.Write(file, make([]byte, 1<<20), 0, false)
				must.Equal(t, "a write past the size", err, error(unix.ENOSPC))
			})
		}
	})
}

func TestAFullOrFailingDiskGivesItsErrorAndTheServerGoesOn(t *testing.T) {
	rig.InNamespace(t, func(t *testing.T) {
		disk, _ := newDisk(t, "ext4", "16M")
		sh(t, disk, "mkdir inner; mount -t tmpfs none inner")
		s := rig.Serve(t, &rig.Server{Dir: disk})
		c, root := rig.Connect(t, s.Addr(), "/")
		_, _, err := c.Lookup(root, "inner")
		must.Equal(t, "crossing into another mount", err, error(unix.EACCES))

		file, other := rig.Put(t, c, root, "f", ""), rig.Put(t, c, root, "g", "")
		before := must.Get(c.Write(other, []byte("x"), 0, false))(t)
		err = nil
		for offset := uint64(0); err == nil; offset += 1 << 20 {
			_, err = c.Write(file, make([]byte, 1<<20), offset, false)
		}
		must.Equal(t, "a write to a full disk", err, error(unix.ENOSPC))
		must.Contains(t, string(must.Get(shell("/", "! "+rig.Binary(t)+" doctor --dir "+disk).Output())(t)),
			"FAIL  room: only")
		must.OK(t, c.SetAttr(file, nfsclient.Settings{Size: new(uint64(0))}))
		must.Equal(t, "the verifier is the same after a failed write", must.Get(c.Commit(other))(t) == before, false)
		rig.Put(t, c, root, "f", "room again")

		must.Get(c.Write(other, []byte("unsynced"), 0, false))(t)
		cutPower(t, disk)
		_, err = c.Commit(other)
		must.Equal(t, "a commit to a failed disk", err, error(unix.EIO))
		must.Get(c.LockPort())(t)
	})
}
