//go:build kernel

package kernel

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	gonfs "github.com/willscott/go-nfs"
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/nfsclient"
	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/must"
)

// A breakable disk can lose its power, and be mounted again once it is out of use.
type breakable struct {
	dir          string
	cut, restore func()
}

func breakableDisks(t *testing.T) map[string]breakable {
	return map[string]breakable{
		"ext4":                   newJournalledDisk(t, "ext4"),
		"XFS":                    newJournalledDisk(t, "xfs"),
		"ext4 without a journal": newUnjournalledDisk(t),
	}
}

func newJournalledDisk(t *testing.T, kind string) breakable {
	dir, remount := newDisk(t, kind, "320M")
	return breakable{dir, func() { cutPower(t, dir) }, remount}
}

// Without a journal, ext4 writes its buffers even after a shutdown. So the cut
// is a copy of what has reached the device, which is then repaired as at boot.
func newUnjournalledDisk(t *testing.T) breakable {
	below, dir := t.TempDir(), rig.MountPoint(t)
	sh(t, below, "truncate -s 32M disk; mkfs.ext4 -q -b 4096 -O ^has_journal disk; mount -o loop disk "+dir)
	return breakable{dir, func() { sh(t, below, "cp disk cut") }, func() {
		sh(t, below, fmt.Sprintf("umount %s; mv cut disk; e2fsck -fy disk || test $? = 1; mount -o loop disk %[1]s",
			dir))
	}}
}

// changes is a client of a volume with the files old, fifo, link and sub.
type changes struct {
	*testing.T
	*nfsclient.Client
	root, old, fifo, link, sub nfsclient.Handle
}

func (c changes) set(h nfsclient.Handle, s nfsclient.Settings) { must.OK(c, c.SetAttr(h, s)) }

var (
	executable = nfsclient.Settings{Mode: new(uint32(0o755))}
	ownedBy5   = nfsclient.Settings{UID: new(uint32(5))}
	aLock      = nfsclient.Lock{Client: "node", Owner: 1, Exclusive: true}
)

// A promise is a change, and a script that finds it on the disk. $locks is the number of locks that are held.
type promise struct {
	name   string
	change func(changes)
	kept   string
}

// Each promise is cut off on its own, since any later sync would keep it too.
var promises = []promise{
	{"a commit", func(c changes) {
		file := must.Get(c.Create(c.sub, "f", nfsclient.Settings{}, true))(c)
		must.Get(c.Write(file, []byte("data"), 0, false))(c)
		must.Get(c.Commit(file))(c)
	}, "grep -qx data sub/f"},
	{"a stable write", func(c changes) { rig.Put(c, c.Client, c.root, "f", "data") }, "grep -qx data f"},
	{"a rename", func(c changes) { must.OK(c, c.Rename(c.root, "old", c.root, "new")) }, "test -e new -a ! -e old"},
	{"a move", func(c changes) { must.OK(c, c.Rename(c.root, "old", c.sub, "new")) }, "test -e sub/new -a ! -e old"},
	{"a replacement", func(c changes) { must.OK(c, c.Rename(c.root, "old", c.root, "1")) }, "test -s 1 -a ! -e old"},
	{"a create", func(c changes) { must.Get(c.Create(c.root, "f", ownedBy5, true))(c) }, "test $(stat -c %u f) = 5"},
	{"a mkdir", func(c changes) { must.Get(c.Mkdir(c.root, "d", ownedBy5))(c) }, "test -d d -a $(stat -c %u d) = 5"},
	{"a symlink", func(c changes) { must.Get(c.Symlink(c.root, "l", "old"))(c) }, "test $(readlink l) = old"},
	{"a mknod", func(c changes) { must.Get(c.Mknod(c.root, "p", gonfs.FileTypeFIFO, 0, 0, ownedBy5))(c) },
		"test -p p"},
	{"a link", func(c changes) { must.OK(c, c.Link(c.old, c.root, "l")) }, "test l -ef old"},
	{"a removal", func(c changes) { must.OK(c, c.Remove(c.root, "old")) }, "test ! -e old"},
	{"an rmdir", func(c changes) { must.OK(c, c.Rmdir(c.root, "sub")) }, "test ! -e sub"},
	{"a chmod", func(c changes) { c.set(c.old, executable) }, "test -x old"},
	{"a chown", func(c changes) { c.set(c.old, ownedBy5) }, "test $(stat -c %u old) = 5"},
	{"a directory's chown", func(c changes) { c.set(c.sub, ownedBy5) }, "test $(stat -c %u sub) = 5"},
	{"a symlink's chown", func(c changes) { c.set(c.link, ownedBy5) }, "test $(stat -c %u link) = 5"},
	{"a FIFO's chmod", func(c changes) { c.set(c.fifo, executable) }, "test -x fifo"},
	{"a truncation", func(c changes) { c.set(c.old, nfsclient.Settings{Size: new(uint64(0))}) }, "test ! -s old"},
	{"a time", func(c changes) { c.set(c.old, nfsclient.Settings{Mtime: new(time.Unix(9, 0))}) },
		"test $(stat -c %Y old) = 9"},
	{"a lock", func(c changes) { must.OK(c, c.Lock(c.old, aLock, false)) }, "test $locks = 1"},
	{"an unlock", func(c changes) {
		must.OK(c, c.Lock(c.old, aLock, false))
		sh(c.T, "/", "sync")
		must.OK(c, c.Unlock(c.old, aLock))
	}, "test $locks = 0"},
}

var xattrPromise = promise{"an extended attribute",
	func(c changes) { must.OK(c, c.SetXattr(c.old, "a", []byte("b"))) }, "test $xattr = b"}

func TestAPowerCutKeepsWhatWasAnswered(t *testing.T) {
	rig.Need(t, "mkfs.xfs", "mkfs.ext4", "e2fsck", "losetup")
	rig.InNamespace(t, func(t *testing.T) {
		for kind, disk := range breakableDisks(t) {
			lostOf := func(promises []promise, version string, flags ...string) (lost []string) {
				for _, p := range promises {
					if !outlivesACut(t, disk, p, version, flags) {
						lost = append(lost, p.name)
					}
				}
				return lost
			}
			must.Equal(t, kind+" lost, in version 3", fmt.Sprint(lostOf(promises, "3")), "[]")
			must.Equal(t, kind+" lost, in version 4.2", fmt.Sprint(lostOf(append(promises, xattrPromise), "4.2")), "[]")
			if !testing.Short() {
				must.Equal(t, kind+" lost, in version 4.1", fmt.Sprint(lostOf(promises, "4.1")), "[]")
			}
			lost := lostOf(promises[:scale(3, len(promises))], "3", "--durability=none")
			t.Logf("%s lost, with no durability: %s", kind, strings.Join(lost, ", "))
			if !slices.Equal(lost[:min(3, len(lost))], []string{"a commit", "a stable write", "a rename"}) {
				t.Error("mode none kept what it does not sync, so the power cut proves nothing")
			}
		}
	})
}

func outlivesACut(t *testing.T, disk breakable, p promise, version string, flags []string) bool {
	dir := filepath.Join(disk.dir, "volume")
	// Inodes that share a block are written together, so spare files keep them apart.
	sh(t, "/", fmt.Sprintf(`rm -rf %s; mkdir %[1]s; cd %[1]s; touch {1..16}; echo data >old; touch {17..32}
		mkfifo fifo; touch {33..48}; ln -s old link; touch {49..64}; mkdir sub; touch {65..80}`, dir))
	s := rig.Serve(t, &rig.Server{Dir: dir, Args: flags})
	c, root := rig.Connect(t, s.Addr(), "/")
	switch version {
	case "4.1":
		c = must.Get(c.Version41(aLock.Client))(t)
	case "4.2":
		c = must.Get(c.Version42(aLock.Client))(t)
	}
	find := func(name string) nfsclient.Handle { return rig.Lookup(t, c, root, name) }
	files := changes{t, c, root, find("old"), find("fifo"), find("link"), find("sub")}
	sh(t, dir, "sync -f .")
	p.change(files)
	disk.cut()
	s.Kill()
	disk.restore()

	locks := 0
	if strings.Contains(p.kept, "$locks") {
		must.OK(t, s.Start())
		other, _ := rig.Connect(t, s.Addr(), "/")
		if err := other.TestLock(files.old, nfsclient.Lock{Client: "other", Exclusive: true}); err == unix.EAGAIN {
			locks = 1
		} else {
			must.OK(t, err)
		}
		s.Kill()
	}
	xattr := []byte{'-'}
	_, _ = unix.Getxattr(dir+"/old", "user.a", xattr) // most promises set none
	return shell(dir, fmt.Sprintf("locks=%d xattr=%s; %s", locks, xattr, p.kept)).Run() == nil
}

func TestSQLitesCommitOutlivesAPowerCut(t *testing.T) {
	rig.Need(t, "sqlite3", "mkfs.xfs", "mkfs.ext4", "e2fsck", "losetup")
	if testing.Short() {
		t.Skip("each of its calls is cut off in the test above, without a guest")
	}
	rig.Guest{}.Run(t, func(t *testing.T) {
		for kind, disk := range breakableDisks(t) {
			for _, version := range []string{"3", "4.2"} {
				dir := filepath.Join(disk.dir, version)
				must.OK(t, os.Mkdir(dir, 0o755))
				sh(t, dir, "sqlite3 db 'create table t(x)'; sync -f .")
				s := rig.Serve(t, &rig.Server{Dir: dir, Version: version})
				mnt := s.Mount(t, "/", map[string]string{"3": "nolock", "4.2": "hard"}[version])
				sh(t, mnt, "sqlite3 db 'pragma synchronous=extra; insert into t values(1)'")
				disk.cut()
				must.OK(t, unix.Unmount(mnt, 0))
				s.Kill()
				disk.restore()
				must.Equal(t, kind+" in version "+version, sh(t, dir, "sqlite3 db 'select count(*) from t'"), "1")
			}
		}
	})
}
