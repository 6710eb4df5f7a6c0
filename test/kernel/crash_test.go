//go:build kernel

package kernel

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/internal/workload"
	"github.com/nestfs/nestfs/test/must"
)

func TestKillsUnderLoadLoseNothing(t *testing.T) { testKills(t, "3") }

func testKills(t *testing.T, client string) {
	rig.Need(t, "sqlite3", "fio", "pg_lsclusters")
	rig.Guest{Timeout: time.Hour}.Run(t, func(t *testing.T) {
		s := open(t, &rig.Server{DefaultPorts: true})
		mnt := mountWith(t, s, client)
		sh(t, mnt, "sqlite3 db 'create table t(x)'; mkdir pg; chown nobody pg")
		var loads []func() int
		stopPostgres := func() {}
		if !testing.Short() {
			stopPostgres = startPostgres(t, filepath.Join(mnt, "pg"))
			loads = append(loads,
				workload.Repeat(t, mnt, "pgbench -h /tmp -n -t 20 postgres", nobody),
				// Each checkpoint renames a file, and panics if that fails.
				workload.Repeat(t, mnt,
					"psql -h /tmp -v ON_ERROR_STOP=1 postgres -c{checkpoint,checkpoint,checkpoint}", nobody),
			)
		}
		loads = append(loads,
			workload.KeepVerifying(t, mnt),
			workload.Repeat(t, mnt, `test "$(sqlite3 -bail db 'insert into t values(randomblob(9000));
				select count(*) from t')" = $((run + 1))`),
			workload.ChangeNames(t, mnt),
		)
		random := rand.New(rand.NewPCG(1, 2))
		for i := range scale(5, 100) {
			if i%20 == 0 {
				t.Logf("%d kills so far", i)
			}
			time.Sleep(time.Duration(random.IntN(1000)) * time.Millisecond)
			s.Crash(t)
			workload.AwaitClient(t, mnt)
		}
		for i, stop := range loads {
			t.Logf("load %d ran %d times", i, stop())
		}
		stopPostgres()
		must.Equal(t, "the database on the server's disk", sh(t, s.Dir, "sqlite3 db 'pragma integrity_check'"), "ok")

		t.Log("nor does a graceful restart give an error")
		stop := workload.ChangeNames(t, mnt)
		for range scale(3, 20) {
			time.Sleep(time.Duration(random.IntN(500)) * time.Millisecond)
			must.OK(t, s.Stop())
			must.OK(t, s.Start())
			workload.AwaitClient(t, mnt)
		}
		stop()
	})
}

func TestALargeDirectoryListsEachNameOnceWhileItChanges(t *testing.T) { testALargeDirectory(t, "3") }

func testALargeDirectory(t *testing.T, version string) {
	rig.Guest{}.Run(t, func(t *testing.T) {
		// In memory, because making the files is otherwise most of the test.
		dir, total := rig.MountPoint(t), scale(5000, 100_000)
		must.OK(t, unix.Mount("none", dir, "tmpfs", 0, "nr_inodes=0"))
		for i := range total {
			must.OK(t, unix.Mknod(fmt.Sprint(dir, "/stable", i), unix.S_IFREG|0o644, 0))
		}
		s := rig.Serve(t, &rig.Server{Dir: dir, Version: version})
		t.Log("the files are made")
		reader, writer := s.Mount(t, "/", "nolock"), s.Mount(t, "/", "nolock", "nosharecache")
		stop := workload.Repeat(t, writer, "touch new$run.{1..20}; rm new$run.{1..10}; sleep 1")
		seen := map[string]bool{}
		for _, entry := range must.Get(os.ReadDir(reader))(t) {
			if name := entry.Name(); seen[name] {
				t.Fatalf("%s is listed twice", name)
			} else if strings.HasPrefix(name, "stable") {
				total--
			}
			seen[entry.Name()] = true
		}
		stop()
		must.Equal(t, "names that were missed", total, 0)
	})
}
