//go:build kernel

package kernel

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/must"
)

// A countedDisk is ext4 that flushes only when it is asked to: its journal has
// no timer to speak of, and is too large to need emptying.
type countedDisk struct{ dir, device string }

func newCountedDisk(t *testing.T) countedDisk {
	image, dir := filepath.Join(t.TempDir(), "disk.img"), rig.MountPoint(t)
	return countedDisk{dir, filepath.Base(sh(t, "/", fmt.Sprintf(`truncate -s 4G %s
		mkfs.ext4 -q -b 4096 -J size=1024 -N 4096 -E lazy_itable_init=0,lazy_journal_init=1 %[1]s
		mount -o loop,commit=600 %[1]s %[2]s; mkdir -m 777 %[2]s/export; findmnt -no SOURCE %[2]s`, image, dir)))}
}

// flushes returns how often the disk was told to empty its cache while a script ran.
func (d countedDisk) flushes(t *testing.T, dir, script string) int {
	count := func() int {
		const flushField = 15 // see Linux's Documentation/block/stat.rst
		stat := must.Get(os.ReadFile("/sys/block/" + d.device + "/stat"))(t)
		return must.Get(strconv.Atoi(strings.Fields(string(stat))[flushField]))(t)
	}
	sh(t, d.dir, "sync -f .")
	before := count()
	sh(t, dir, script)
	return count() - before
}

func TestATreeTakesNoMoreFlushesThanWithTheKernelsServer(t *testing.T) {
	if testing.Short() {
		t.Skip("it is a comparison with a peer, and takes minutes")
	}
	rig.Need(t, "rpc.nfsd", "rpc.mountd", "exportfs", "rpcbind", "mkfs.ext4", "tar")
	rig.Guest{}.Run(t, func(t *testing.T) {
		source := t.TempDir()
		sh(t, source, `mkdir tree; for d in tree/{1..12}; do mkdir $d; ln -s 1 $d/link
			for f in {1..20}; do printf %${f}00s >$d/$f; done; done; tar --owner=5 --group=5 -cf tree.tar tree`)
		measure := func(disk countedDisk, mnt string) (unpack, regroup, remove int) {
			unpack = disk.flushes(t, mnt, "tar -xf "+source+"/tree.tar")
			regroup = disk.flushes(t, mnt, "chgrp -hR 5 tree; chmod -R u+r tree")
			return unpack, regroup, disk.flushes(t, mnt, "rm -r tree")
		}

		disk := newCountedDisk(t)
		s := rig.Serve(t, &rig.Server{Dir: disk.dir + "/export"})
		unpack, regroup, remove := measure(disk, s.Mount(t, "/", "nolock"))

		disk, mnt := newCountedDisk(t), rig.MountPoint(t)
		sh(t, "/", fmt.Sprintf(`modprobe nfsd; mount -t nfsd none /proc/fs/nfsd; mkdir -p /run/rpcbind; rpcbind
			exportfs -o rw,sync,no_root_squash,no_subtree_check 127.0.0.1:%s/export; rpc.mountd; rpc.nfsd -N 4 8
			mount -t nfs -o vers=3,nolock 127.0.0.1:%[1]s/export %s`, disk.dir, mnt))
		peerUnpack, peerRegroup, peerRemove := measure(disk, mnt)

		t.Logf("flushes for 265 entries, with nestfs and with the kernel's server: "+
			"unpacking %d and %d, changing nothing %d and %d, removing %d and %d",
			unpack, peerUnpack, regroup, peerRegroup, remove, peerRemove)
		must.Equal(t, "flushes are counted", remove >= 265, true)
		must.Equal(t, "unpacking takes no more", unpack <= peerUnpack, true)
		must.Equal(t, "removing takes no more", remove <= peerRemove, true)
		must.Equal(t, "flushes to change nothing", regroup, 0)
	})
}
