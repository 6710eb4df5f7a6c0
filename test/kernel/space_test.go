//go:build kernel

package kernel

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/nfsclient"
	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/must"
)

// fill appends in steps of 1 MiB until there is no space, and returns how many it made.
func fill(t *testing.T, c *nfsclient.Client, file nfsclient.Handle, from uint64) (mib uint64) {
	for data := make([]byte, 1<<20); ; mib++ {
		_, err := c.Write(file, data, from+mib<<20, false)
		if err == unix.ENOSPC {
			return mib
		}
		must.OK(t, err)
	}
}

func TestWhatXFSPreallocatesDoesNotCount(t *testing.T) {
	rig.Need(t, "mkfs.xfs")
	rig.InNamespace(t, func(t *testing.T) {
		disk, _ := newDisk(t, "xfs", "4G")
		s := rig.Serve(t, &rig.Server{Dir: disk, Args: []string{"--size=250Mi"}})
		c, root := rig.Connect(t, s.Addr(), "/")
		must.Equal(t, "MiB after a hole", fill(t, c, rig.Put(t, c, root, "f", ""), 1<<30), 250)

		must.OK(t, c.SetAttr(rig.Lookup(t, c, root, "f"), nfsclient.Settings{Size: new(uint64(0))}))
		for mib := range uint64(130) {
			must.Get(c.Write(rig.Lookup(t, c, root, "f"), make([]byte, 1<<20), 1<<30+mib<<20, false))(t)
		}
		s.Kill()
		must.OK(t, os.RemoveAll(disk+"/.nestfs/index"))
		must.OK(t, s.Start())
		c, root = rig.Connect(t, s.Addr(), "/")
		must.Equal(t, "MiB free, as a walk counts them", must.Get(c.FSStat(root))(t).AvailableSize>>20, 120)
	})
}

func TestAFullDiskShowsInDfAndSparesOverwrites(t *testing.T) {
	rig.InNamespace(t, func(t *testing.T) {
		disk, _ := newDisk(t, "ext4", "32M")
		s := rig.Serve(t, &rig.Server{Dir: disk, Args: []string{"--size=1Gi"}})
		c, root := rig.Connect(t, s.Addr(), "/")
		available := func() uint64 { return must.Get(c.FSStat(root))(t).AvailableSize }
		database, large := rig.Put(t, c, root, "database", "old"), rig.Put(t, c, root, "large", "")
		must.Equal(t, "the volume's room shows", available() > 1000<<20, true)
		end := fill(t, c, large, 0) << 20
		must.Equal(t, "room on a full disk", available(), 0)

		other, _ := rig.Connect(t, s.Addr(), "/")
		refusals := make(chan struct{})
		go func() {
			defer close(refusals)
			for range 100 {
				if _, err := other.Write(large, make([]byte, 1<<20), end+1<<20, false); err != unix.ENOSPC {
					t.Errorf("appending: got %v", err)
				}
			}
		}()
		for range 100 {
			if _, err := c.Write(database, []byte("new"), 0, true); err != nil {
				t.Errorf("overwriting: %v", err)
			}
		}
		<-refusals
		must.OK(t, c.SetAttr(large, nfsclient.Settings{Size: new(uint64(0))}))
		sh(t, disk, "sync -f .")
		must.Equal(t, "the disk's room shows again", available() > 16<<20, true)
	})
}

func TestTheKernelsClientMakesDevicesAndKnowsTheLargestFile(t *testing.T) {
	rig.Guest{}.Run(t, func(t *testing.T) {
		s := open(t, &rig.Server{Args: []string{"--devices"}})
		mnt := s.Mount(t, "/", "nolock")
		const describe = "stat -c '%F %t:%T %a' c b"
		sh(t, mnt, "mknod -m 640 c c 60 300; mknod -m 600 b b 60 1; tar cf /tmp/devices.tar c b")
		sh(t, mnt, "rm c b; tar xpf /tmp/devices.tar")
		for _, dir := range []string{mnt, s.Dir} {
			want := "character special file 3c:12c 640\nblock special file 3c:1 600"
			must.Equal(t, "devices", sh(t, dir, describe), want)
		}

		f := must.Get(os.Create(mnt + "/large"))(t)
		_, err := unix.Pwrite(int(f.Fd()), []byte("x"), 17<<40)
		must.Equal(t, "a write at 17 TiB on ext4", err, error(unix.EFBIG))
		must.OK(t, f.Close())
	})
}
