//go:build linux

// Package workload uses a mounted volume as people do. The kernel's client and nestfs mount get the same work.
package workload

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/hanwen/go-fuse/v2/posixtest"

	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/must"
)

// Scale picks the size of a load.
func Scale(short, long int) int {
	if testing.Short() {
		return short
	}
	return long
}

// Fresh makes a directory in another, for any user to change.
func Fresh(t *testing.T, parent string) string {
	t.Helper()
	dir := must.Get(os.MkdirTemp(parent, ""))(t)
	must.OK(t, os.Chmod(dir, 0o777))
	return dir
}

// beyondNFS are the checks that no version passes.
var beyondNFS = map[string]string{
	"FallocateKeepSize":   "it has no call to allocate space past a file's end",
	"Tmpfile":             "it cannot make a file without a name",
	"RenameOpenDir":       "a directory that is replaced while open goes stale, as the server is not told of the open",
	"FcntlFlockLocksFile": "the check wants one process's locks to conflict, which they do on no POSIX file system",
	"FstatDeleted":        "a client renames an open file that is removed, so it keeps a link",
	"NlinkZero":           "a client renames an open file that is replaced, so it keeps a link",
}

// POSIX runs one of posixtest.All in an empty directory, unless NFS cannot pass it.
func POSIX(t *testing.T, name, dir string) {
	if why := beyondNFS[name]; why != "" {
		t.Skip(why)
	}
	runtime.GC() // FdLeak counts descriptors
	posixtest.All[name](t, dir)
}

// Programs runs tar, git, SQLite and fio on a mount of s, each in a subtest.
// Git and SQLite run as a user, if one is given.
func Programs(t *testing.T, s *rig.Server, mnt string, uid ...string) {
	t.Run("tar and git", func(t *testing.T) {
		rig.Need(t, "git")
		dir, source := Fresh(t, mnt), filepath.Join(must.Get(rig.Root())(t), "nfsserver")
		rig.Sh(t, dir, "tar -C "+source+" -c . | tar -xo --one-top-level=tree; diff -r "+source+" tree")
		for _, id := range uid {
			rig.Sh(t, dir, "chown -R "+id+":"+id+" tree")
		}
		rig.Sh(t, dir, `git="git -c user.name=t -c user.email=t@example.com"
			cd tree; $git init -q; $git add .; $git commit -qm one; cd ..
			$git clone -q tree clone; cd clone; echo more >>doc.go; $git commit -qam two
			$git gc -q --prune=now; $git fsck --full --strict
			test -z "$($git status --porcelain)"`, uid...)
	})
	t.Run("SQLite", func(t *testing.T) {
		rig.Need(t, "sqlite3")
		for _, mode := range []string{"delete", "wal"} {
			must.Equal(t, mode, rig.Sh(t, Fresh(t, mnt), `(echo 'pragma journal_mode=`+mode+`; create table t(x);'
				for i in $(seq 100); do echo 'insert into t values(randomblob(5000));'; done
				echo 'vacuum; select count(*) from t; pragma integrity_check;') | sqlite3 -bail db`, uid...),
				mode+"\n100\nok")
		}
	})
	t.Run("fio", func(t *testing.T) {
		rig.Need(t, "fio")
		rig.Sh(t, Fresh(t, mnt), fmt.Sprintf(`fio --minimal --size=%dm --verify=crc32c --verify_fatal=1 \
			--rw=randwrite --bsrange=4k-256k \
			--name=buffered --fsync=32 --name=direct --direct=1 --ioengine=libaio --iodepth=8 \
			--name=mapped --ioengine=mmap`, Scale(4, 32)))
	})
	t.Run("a file that is replaced again and again can always be read", func(t *testing.T) {
		path := Fresh(t, mnt) + "/f"
		must.OK(t, os.WriteFile(path, []byte("text"), 0o644))
		readFile := func(int) error {
			text, err := os.ReadFile(path)
			if err == nil && string(text) != "text" {
				return fmt.Errorf("read %q", text)
			}
			return err
		}
		defer keepDoing(t, readFile)()
		defer keepDoing(t, readFile)()
		for range Scale(50, 200) {
			must.OK(t, os.WriteFile(path+".new", []byte("text"), 0o644), os.Rename(path+".new", path))
		}
	})
	t.Run("a file that is open outlives its name", func(t *testing.T) {
		rig.Sh(t, Fresh(t, mnt), `mkdir d; head -c 1M /dev/zero >d/f; exec 3<d/f; rm d/f
			test $(wc -c <&3) = 1048576; exec 3<&-
			for i in $(seq 50); do rmdir d 2>/dev/null && exit; sleep 0.1; done; false`)
		rig.Eventually(t, time.Minute, func() error {
			return rig.Shell("/", fmt.Sprintf("! ls -l /proc/%d/fd | grep deleted", s.PID())).Run()
		})
	})
}
