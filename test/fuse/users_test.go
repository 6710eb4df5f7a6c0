//go:build linux

package fuse

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/internal/puppet"
	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/must"
)

func owners(t *testing.T, path string) string { return rig.Run(t, "stat", "-c", "%u:%g", path) }

func TestOtherUsersNeedAllowOther(t *testing.T) {
	withUsers(t, func(t *testing.T) {
		s := serve(t)
		private, shared := s.mount().Dir, s.mount("--allow-other").Dir
		rig.Sh(t, shared, "echo text >public; echo text >secret; chmod 600 secret; mkdir -m 700 closed; touch closed/f")
		p := puppet.Start(t, user(1000))
		open := func(path string, flags int) error { return must.ErrOf(p.Open(path, flags)) }
		must.Is(t, "a mount without the flag", open(private+"/public", unix.O_RDONLY), unix.EACCES)
		must.OK(t, open(shared+"/public", unix.O_RDONLY), open(shared+"/own", unix.O_CREAT|unix.O_WRONLY))
		must.Equal(t, "a new file's owners", owners(t, s.Dir+"/own"), "1000:1000")

		t.Log("what root has brought into the cache is still root's")
		rig.Sh(t, shared, "cat secret closed/f")
		must.Is(t, "reading root's file", open(shared+"/secret", unix.O_RDONLY), unix.EACCES)
		must.Is(t, "writing root's file", open(shared+"/public", unix.O_WRONLY), unix.EACCES)
		must.Is(t, "entering root's directory", open(shared+"/closed/f", unix.O_RDONLY), unix.EACCES)

		t.Log("an open file stays writable whatever its mode, and a write clears another's setuid bit")
		rig.Sh(t, shared, "umask 222; echo text >readonly; exec 3>later; chmod 0 later; echo text >&3; sync /", "1000")
		must.Equal(t, "the files", rig.Sh(t, s.Dir, "cat readonly later"), "text\ntext")
		rig.Sh(t, shared, "touch setuid; chmod 4777 setuid")
		rig.Sh(t, shared, "echo text >>setuid", "1000")
		must.Equal(t, "the mode", rig.Sh(t, s.Dir, "stat -c %a setuid"), "777")
	})
}

// A request of FUSE names no supplementary group, and a call of NFS has room for 16.
func TestSupplementaryGroupsCount(t *testing.T) {
	withUsers(t, func(t *testing.T) {
		s := serve(t)
		mnt := s.mount("--allow-other").Dir
		for name, groups := range map[string]string{
			"one":              "2020",
			"the middle of 40": "$(seq -s, 2001 2040)",
			"the last of 40":   "$(seq -s, 1981 2020)",
		} {
			t.Run(name, func(t *testing.T) {
				rig.Sh(t, mnt, `rm -rf team own; mkdir -m 2770 team; chgrp 2020 team; umask 007; echo one >team/f`)
				member := "setpriv --reuid 1000 --regid 1000 --groups " + groups + " sh -ec "
				must.Equal(t, "what a member sees", rig.Sh(t, mnt, member+`'echo two >>team/f; mkdir team/d
					echo three >team/d/new; mv team/d/new team/g; cat team/f team/g; rm team/f; ls team
					touch team; touch own; chgrp 2020 own'`), "one\ntwo\nthree\nd\ng")
				must.Equal(t, "a new file's owners", owners(t, s.Dir+"/team/g"), "1000:2020")
				must.Equal(t, "the owners after chgrp", owners(t, s.Dir+"/own"), "1000:2020")
				must.Is(t, "the same user without the group",
					must.ErrOf(puppet.Start(t, user(1000, 2021)).Open(mnt+"/team/g", unix.O_RDONLY)), unix.EACCES)
			})
		}
	})
}

// The kernel writes a mapping's pages as root, whoever changed them.
func TestAMappingIsWrittenAsItsOpenerWhereRootIsSquashed(t *testing.T) {
	withUsers(t, func(t *testing.T) {
		s := serve(t, "--root-squash")
		rig.Sh(t, s.Dir, "printf old | tee own team; chown 1000 own; chmod 600 own; chgrp 2000 team; chmod 660 team")
		mnt := s.mount("--allow-other").Dir
		for _, name := range []string{"/own", "/team"} {
			f := must.Get(puppet.Start(t, user(1000, 2000)).Open(mnt+name, unix.O_RDWR))(t)
			must.OK(t, f.Map(), f.Store("new"), f.SyncMapping())
			must.Equal(t, name, read(t, s.Dir+name), "new")
			must.OK(t, f.Close(), f.Store("end"))
			f.Kill()
			must.Soon(t, "the last store", func() bool { return read(t, s.Dir+name) == "end" })
		}
		write(t, mnt+"/roots", "text")
		must.Equal(t, "the owners of root's file", owners(t, s.Dir+"/roots"), "65534:65534")
		must.Is(t, "root writing a user's file", os.WriteFile(mnt+"/own", nil, 0), unix.EACCES)
	})
}

// asNobody returns the command for nestfs as a user without privilege. In this container only,
// /dev/fuse gets a mode, and /etc/fuse.conf is empty.
func asNobody(t *testing.T, deviceMode string) []string {
	t.Helper()
	dir := rig.MountPoint(t)
	rig.Sh(t, "/", `mount -t tmpfs -o mode=755 own `+dir+`; cd `+dir+`; touch nestfs empty
		mknod -m `+deviceMode+` fuse c 10 229; mount --bind fuse /dev/fuse
		test ! -e /etc/fuse.conf || mount --bind empty /etc/fuse.conf
		mount --bind `+rig.Binary(t)+` nestfs`)
	return []string{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", dir + "/nestfs"}
}

func nobodysDir(t *testing.T) string {
	t.Helper()
	dir := rig.MountPoint(t)
	must.OK(t, os.Chown(dir, 65534, 65534))
	return dir
}

func TestAUserMountsWithoutPrivilege(t *testing.T) {
	withUsers(t, func(t *testing.T) {
		s, nestfs, dir := serve(t), asNobody(t, "666"), nobodysDir(t)
		mnt := rig.MountFUSE(t, &rig.FUSE{Command: nestfs, Source: s.URL("/"), Dir: dir})
		rig.Sh(t, "/", "cd "+dir+"; echo text >f; flock f cat f", "65534")
		must.Equal(t, "the owners", owners(t, s.Dir+"/f"), "65534:65534")

		f := must.Get(puppet.Start(t, user(65534)).Open(dir+"/f", unix.O_RDWR))(t)
		must.OK(t, f.Write("unsent"), mnt.Stop())
		must.Equal(t, "the file", read(t, s.Dir+"/f"), "unsent")
		must.Equal(t, "what is mounted", mountAt(t, dir), nil)

		mnt = rig.MountFUSE(t, &rig.FUSE{Command: nestfs, Source: s.URL("/"), Dir: dir})
		rig.Sh(t, "/", "fusermount3 -u "+dir, "65534")
		must.OK(t, mnt.Wait())

		refused(t, &rig.FUSE{Command: nestfs, Source: s.URL("/"), Dir: dir, Args: []string{"--allow-other"}},
			"user_allow_other", "/etc/fuse.conf")
		roots := rig.MountPoint(t)
		refused(t, &rig.FUSE{Command: nestfs, Source: s.URL("/"), Dir: roots}, roots)
	})
}

func TestAUserWhoCannotUseFUSEIsToldWhy(t *testing.T) {
	withUsers(t, func(t *testing.T) {
		s := serve(t)
		refused(t, &rig.FUSE{Command: asNobody(t, "600"), Source: s.URL("/"), Dir: nobodysDir(t)}, "/dev/fuse")

		nestfs := asNobody(t, "666")
		// The program is removed from a layer that only this container sees.
		rig.Sh(t, "/", `layer=`+rig.MountPoint(t)+`; bin=$(dirname "$(realpath "$(command -v fusermount3)")")
			mount -t tmpfs layer $layer; mkdir $layer/{upper,work}
			mount -t overlay -o lowerdir=$bin,upperdir=$layer/upper,workdir=$layer/work layer $bin
			rm $bin/fusermount*`)
		refused(t, &rig.FUSE{Command: nestfs, Source: s.URL("/"), Dir: nobodysDir(t)}, "fusermount3", "install")
	})
}
