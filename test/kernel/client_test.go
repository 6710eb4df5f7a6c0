//go:build kernel

package kernel

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/hanwen/go-fuse/v2/posixtest"
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/must"
)

// sh runs a script in a directory, as a user if one is given.
func sh(t *testing.T, dir, script string, uid ...string) string {
	t.Helper()
	return rig.Output(t, shell(dir, script, uid...))
}

func shell(dir, script string, uid ...string) *exec.Cmd {
	argv := []string{"bash", "-euo", "pipefail", "-c", script}
	for _, id := range uid {
		argv = append([]string{"setpriv", "--reuid", id, "--regid", id, "--clear-groups"}, argv...)
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	bin, _ := filepath.Glob("/usr/lib/postgresql/*/bin")
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "HOME="+dir, "LC_ALL=C",
		"PATH="+strings.Join(append(bin, os.Getenv("PATH")), ":"))
	return cmd
}

func open(t *testing.T, s *rig.Server) *rig.Server {
	s.Dir = rig.Dir(t)
	must.OK(t, os.Chmod(s.Dir, 0o777))
	return rig.Serve(t, s)
}

// scale picks the size of a load.
func scale(short, long int) int {
	if testing.Short() {
		return short
	}
	return long
}

func TestMounting(t *testing.T) {
	rig.Need(t, "mount.nfs", "busybox", "nfs-ls", "nfs-cp", "flock")
	rig.Guest{}.Run(t, func(t *testing.T) {
		s := open(t, &rig.Server{DefaultPorts: true})
		sh(t, s.Dir, "mkdir sub; echo hello >sub/file")
		var printed, options3 string
		rig.Eventually(t, time.Minute, func() error {
			printed = regexp.MustCompile(`mount -t nfs .* /mnt`).FindString(s.Output())
			options3 = regexp.MustCompile(`vers=3,\S+nolock`).FindString(s.Output())
			if printed == "" || options3 == "" {
				return fmt.Errorf("no mount command in %q", s.Output())
			}
			return nil
		})
		printed = strings.TrimSuffix(printed, "/mnt")
		version3 := "mount -t nfs -o " + options3 + " 127.0.0.1:/"
		for name, command := range map[string]string{
			"the printed command":           printed,
			"no options":                    "mount 127.0.0.1:/",
			"the printed options for NFSv3": version3,
			"those with BusyBox":            "busybox " + version3,
			"those without the helper":      strings.Replace(version3, "mount", "mount -i", 1),
			"BusyBox":                       "busybox " + printed,
			"util-linux without its helper": strings.Replace(printed, "mount", "mount -i", 1),
			"an unprivileged port":          strings.Replace(printed, "-o ", "-o noresvport,", 1),
		} {
			t.Run(name, func(t *testing.T) {
				must.Equal(t, "content", sh(t, "/", fmt.Sprintf("%s %s; cat %[2]s/sub/file; ls -A %[2]s; umount %[2]s",
					command, rig.MountPoint(t))), "hello\nsub")
			})
		}
		t.Run("a subdirectory", func(t *testing.T) {
			must.Equal(t, "content", sh(t, s.Mount(t, "/sub", "nolock"), "cat file"), "hello")
		})
		t.Run("libnfs", func(t *testing.T) {
			must.Contains(t, sh(t, t.TempDir(), `head -c 3000001 /dev/urandom >in; nfs-cp in nfs://127.0.0.1/sub/copy
				nfs-cp nfs://127.0.0.1/sub/copy out; cmp in out; nfs-ls nfs://127.0.0.1/sub`), "3000001 copy")
		})
		t.Run("locks, with a few options and no statd", func(t *testing.T) {
			a, b := rig.MountPoint(t), s.Mount(t, "/", "nosharecache")
			sh(t, "/", "mount -o vers=3,retrans=2,timeo=30 127.0.0.1:/ "+a)
			must.Equal(t, "the second lock",
				sh(t, "/", fmt.Sprintf("flock -w 5 %s/lock sh -c 'flock -n %s/lock true || echo busy'", a, b)), "busy")
			sh(t, "/", "flock -w 5 "+b+"/lock true")
			must.Contains(t, rig.Run(t, rig.Binary(t), "doctor", "--server", "127.0.0.1:/sub"), "OK  lock:",
				"port 111 leads to port 32803")
		})
		t.Run("no options, where version 4 is off", func(t *testing.T) {
			must.OK(t, s.Stop())
			s.Args = append(s.Args, "--nfs4=false")
			must.OK(t, s.Start())
			mnt := rig.MountPoint(t)
			must.Contains(t, sh(t, "/", "mount 127.0.0.1:/ "+mnt+"; findmnt -no OPTIONS "+mnt), "vers=3")
		})
	})
}

// needs42 are the checks of what only that version has.
var needs42 = map[string]string{
	"Fallocate":  "it has no call to allocate space",
	"XAttr":      "it has no extended attributes",
	"XAttrLarge": "it has no extended attributes",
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

func TestPrograms(t *testing.T) { testPrograms(t, "3") }

func testPrograms(t *testing.T, version string) {
	rig.Need(t, "git", "sqlite3", "fio", "pg_lsclusters", "setpriv")
	source := filepath.Join(must.Get(rig.Root())(t), "nfsserver")
	rig.Guest{}.Run(t, func(t *testing.T) {
		s := open(t, &rig.Server{DefaultPorts: true, Version: version})
		mnt := s.Mount(t, "/")
		fresh := func(t *testing.T) string {
			dir := must.Get(os.MkdirTemp(mnt, ""))(t)
			must.OK(t, os.Chmod(dir, 0o777))
			return dir
		}
		for name, check := range posixtest.All {
			t.Run("posix/"+name, func(t *testing.T) {
				if why := beyondNFS[name]; why != "" {
					t.Skip(why)
				} else if why := needs42[name]; why != "" && version != "4.2" {
					t.Skip(why)
				}
				runtime.GC() // FdLeak counts descriptors
				dir := fresh(t)
				if name == "DirSeek" {
					// It compares file types, which the client gets only when it chooses READDIRPLUS.
					dir = filepath.Join(s.Mount(t, "/", "nordirplus"), filepath.Base(dir))
				}
				check(t, dir)
			})
		}
		t.Run("tar and git", func(t *testing.T) {
			dir := fresh(t)
			sh(t, dir, "tar -C "+source+" -c . | tar -x --one-top-level=tree; diff -r "+source+" tree; "+
				"chown -R 1000:1000 tree")
			sh(t, dir, `git="git -c user.name=t -c user.email=t@example.com"
				cd tree; $git init -q; $git add .; $git commit -qm one; cd ..
				$git clone -q tree clone; cd clone; echo more >>doc.go; $git commit -qam two
				$git gc -q --prune=now; $git fsck --full --strict
				test -z "$($git status --porcelain)"`, "1000")
		})
		t.Run("SQLite", func(t *testing.T) {
			for _, mode := range []string{"delete", "wal"} {
				must.Equal(t, mode, sh(t, fresh(t), `(echo 'pragma journal_mode=`+mode+`; create table t(x);'
					for i in $(seq 100); do echo 'insert into t values(randomblob(5000));'; done
					echo 'vacuum; select count(*) from t; pragma integrity_check;') | sqlite3 -bail db`, "1000"),
					mode+"\n100\nok")
			}
		})
		t.Run("fio", func(t *testing.T) {
			sh(t, fresh(t), fmt.Sprintf(`fio --minimal --size=%dm --verify=crc32c --verify_fatal=1 \
				--rw=randwrite --bsrange=4k-256k \
				--name=buffered --fsync=32 --name=direct --direct=1 --ioengine=libaio --iodepth=8 \
				--name=mapped --ioengine=mmap`, scale(4, 32)))
		})
		t.Run("a file that is open outlives its name", func(t *testing.T) {
			sh(t, fresh(t), `mkdir d; head -c 1M /dev/zero >d/f; exec 3<d/f; rm d/f
				test $(wc -c <&3) = 1048576; exec 3<&-
				for i in $(seq 50); do rmdir d 2>/dev/null && exit; sleep 0.1; done; false`)
			rig.Eventually(t, time.Minute, func() error {
				return shell("/", fmt.Sprintf("! ls -l /proc/%d/fd | grep deleted", s.PID())).Run()
			})
		})
		t.Run("Postgres", func(t *testing.T) {
			s := open(t, &rig.Server{Version: version})
			mnt := s.Mount(t, "/", "nolock")
			sh(t, "/", "chown nobody "+mnt)
			stop := startPostgres(t, mnt)
			sh(t, mnt, "pgbench -h /tmp -c 2 -t 20 postgres", nobody)
			stop()
			// With root squashed, root must still be able to unmount what it cannot enter.
			s.Args = []string{"--root-squash"}
			must.OK(t, s.Stop())
			must.OK(t, s.Start())
			must.Equal(t, "owner and mode", sh(t, "/", "stat --cached=never -c '%u %a' "+mnt), "65534 700")
			must.OK(t, unix.Unmount(mnt, 0))
		})
	})
}

// Postgres wants a user that has a name.
const nobody = "65534"

// startPostgres returns a function that checks the database and stops it.
func startPostgres(t *testing.T, dir string) (stop func()) {
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("Postgres's log:\n%s", must.Get(os.ReadFile("/tmp/postgres.log"))(t))
		}
	})
	sh(t, dir, `chmod 700 .; initdb -k -A trust .
		pg_ctl -D . -t 600 -l /tmp/postgres.log -o "-k /tmp -h '' -c checkpoint_timeout=30s" start
		pgbench -h /tmp -qi postgres`, nobody)
	return func() {
		sh(t, dir, `pg_ctl -D . -t 600 -l /tmp/postgres.log restart
			pg_amcheck -h /tmp --install-missing --heapallindexed -t 'pgbench*' postgres
			test $(psql -h /tmp -Atc 'select (select sum(abalance) from pgbench_accounts) =
				(select sum(delta) from pgbench_history)' postgres) = t
			pg_ctl -D . -t 600 stop; pg_checksums -c .`, nobody)
		log := string(must.Get(os.ReadFile("/tmp/postgres.log"))(t))
		t.Logf("Postgres made %d checkpoints", strings.Count(log, "checkpoint complete"))
		must.Equal(t, "panics of Postgres", strings.Count(log, "PANIC"), 0)
	}
}
