//go:build kernel

package kernel

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/must"
)

// repeat runs a script again and again in a directory, until the function that
// it returns is called. That returns the number of runs.
func repeat(t *testing.T, dir, script string, uid ...string) (stop func() int) {
	return keepDoing(t, func(run int) error {
		if out, err := shell(dir, fmt.Sprint("run=", run, "\n", script), uid...).CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", script, err, out)
		}
		return nil
	})
}

func keepDoing(t *testing.T, step func(run int) error) (stop func() int) {
	stopping, runs := make(chan struct{}), 0
	var wg sync.WaitGroup
	wg.Go(func() {
		for {
			if err := step(runs); err != nil {
				t.Error(err)
				return
			}
			runs++
			select {
			case <-stopping:
				return
			default:
			}
		}
	})
	return func() int { close(stopping); wg.Wait(); return runs }
}

// changeNames makes changes that fail if they are made twice. It starts no
// program and hides no error, so that many kills meet one and none goes unseen.
func changeNames(t *testing.T, mnt string) (stop func() int) {
	d, e := mnt+"/d", mnt+"/e"
	return keepDoing(t, func(int) error {
		err := unix.Mkdir(d, 0o755)
		if err != nil {
			return fmt.Errorf("mkdir: %w", err)
		}
		f, err := os.OpenFile(d+"/f", os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o644)
		if err != nil {
			return err
		}
		return errors.Join(
			f.Truncate(1), f.Close(), os.Link(d+"/f", d+"/g"), os.Symlink("f", d+"/l"), os.Rename(d+"/g", d+"/h"),
			os.Rename(d, e), os.NewSyscallError("unlink", unix.Unlink(e+"/f")),
			os.NewSyscallError("unlink", unix.Unlink(e+"/h")), os.NewSyscallError("unlink", unix.Unlink(e+"/l")),
			os.NewSyscallError("rmdir", unix.Rmdir(e)),
		)
	})
}

// awaitClient returns once the kernel has reconnected and had an answer.
func awaitClient(t *testing.T, mnt string) { sh(t, "/", "stat -f "+mnt) }

func TestKillsUnderLoadLoseNothing(t *testing.T) { testKills(t, "3") }

func testKills(t *testing.T, version string) {
	rig.Need(t, "sqlite3", "fio", "pg_lsclusters")
	rig.Guest{Timeout: time.Hour}.Run(t, func(t *testing.T) {
		s := open(t, &rig.Server{DefaultPorts: true, Version: version})
		mnt := s.Mount(t, "/")
		sh(t, mnt, "truncate -s 4M fio; sqlite3 db 'create table t(x)'; mkdir pg; chown nobody pg")
		var loads []func() int
		stopPostgres := func() {}
		if !testing.Short() {
			stopPostgres = startPostgres(t, filepath.Join(mnt, "pg"))
			loads = append(loads,
				repeat(t, mnt, "pgbench -h /tmp -n -t 20 postgres", nobody),
				// Each checkpoint renames a file, and panics if that fails.
				repeat(t, mnt, "psql -h /tmp -v ON_ERROR_STOP=1 postgres -c{checkpoint,checkpoint,checkpoint}", nobody),
			)
		}
		loads = append(loads,
			repeat(t, mnt, "fio --minimal --name=f --filename=fio --size=4m --rw=randwrite --bs=32k "+
				"--verify=crc32c --verify_fatal=1 --verify_state_save=0 --randseed=$run --end_fsync=1"),
			repeat(t, mnt, `test "$(sqlite3 -bail db 'insert into t values(randomblob(9000));
				select count(*) from t')" = $((run + 1))`),
			changeNames(t, mnt),
		)
		random := rand.New(rand.NewPCG(1, 2))
		for i := range scale(5, 100) {
			if i%20 == 0 {
				t.Logf("%d kills so far", i)
			}
			time.Sleep(time.Duration(random.IntN(1000)) * time.Millisecond)
			s.Kill()
			must.OK(t, s.Start())
			awaitClient(t, mnt)
		}
		for i, stop := range loads {
			t.Logf("load %d ran %d times", i, stop())
		}
		stopPostgres()
		must.Equal(t, "the database on the server's disk", sh(t, s.Dir, "sqlite3 db 'pragma integrity_check'"), "ok")

		t.Log("nor does a graceful restart give an error")
		stop := changeNames(t, mnt)
		for range scale(3, 20) {
			time.Sleep(time.Duration(random.IntN(500)) * time.Millisecond)
			must.OK(t, s.Stop())
			must.OK(t, s.Start())
			awaitClient(t, mnt)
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
		stop := repeat(t, writer, "touch new$run.{1..20}; rm new$run.{1..10}; sleep 1")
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
