//go:build kernel

package kernel

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/hanwen/go-fuse/v2/posixtest"
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/internal/workload"
	"github.com/nestfs/nestfs/test/must"
)

var sh, shell, open, scale = rig.Sh, rig.Shell, rig.ServeToAll, workload.Scale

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

func TestPrograms(t *testing.T) { testPrograms(t, "3") }

func testPrograms(t *testing.T, version string) {
	rig.Need(t, "git", "sqlite3", "fio", "pg_lsclusters", "setpriv")
	rig.Guest{}.Run(t, func(t *testing.T) {
		s := open(t, &rig.Server{DefaultPorts: true, Version: version})
		mnt := s.Mount(t, "/")
		for name := range posixtest.All {
			t.Run("posix/"+name, func(t *testing.T) {
				if why := needs42[name]; why != "" && version != "4.2" {
					t.Skip(why)
				}
				dir := workload.Fresh(t, mnt)
				if name == "DirSeek" {
					// It compares file types, which the client gets only when it chooses READDIRPLUS.
					dir = filepath.Join(s.Mount(t, "/", "nordirplus"), filepath.Base(dir))
				}
				workload.POSIX(t, name, dir)
			})
		}
		workload.Programs(t, s, mnt, "1000")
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
