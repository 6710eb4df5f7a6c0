//go:build linux

package workload

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/must"
)

// Repeat runs a script again and again in a directory, until the function that
// it returns is called. That returns the number of runs.
func Repeat(t *testing.T, dir, script string, uid ...string) (stop func() int) {
	return keepDoing(t, func(run int) error {
		if out, err := rig.Shell(dir, fmt.Sprint("run=", run, "\n", script), uid...).CombinedOutput(); err != nil {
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
				if t.Context().Err() == nil { // or else the test has failed, and is taking the mount away
					t.Error(err)
				}
				return
			}
			runs++
			select {
			case <-stopping:
				return
			case <-t.Context().Done():
				return
			default:
			}
		}
	})
	return func() int { close(stopping); wg.Wait(); return runs }
}

// KeepVerifying repeats random writes with fio, which reads them back.
func KeepVerifying(t *testing.T, dir string) (stop func() int) {
	rig.Sh(t, dir, "truncate -s 4M fio")
	return Repeat(t, dir, "fio --minimal --name=f --filename=fio --size=4m --rw=randwrite --bs=32k "+
		"--verify=crc32c --verify_fatal=1 --verify_state_save=0 --randseed=$run --end_fsync=1")
}

// ChangeNames makes changes that fail if they are made twice. It starts no
// program and hides no error, so that many kills meet one and none goes unseen.
func ChangeNames(t *testing.T, mnt string) (stop func() int) {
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
		// It is closed first, so that a server that starts meanwhile inherits no file that is waiting for it.
		return errors.Join(
			f.Close(), os.Truncate(d+"/f", 1), os.Link(d+"/f", d+"/g"), os.Symlink("f", d+"/l"),
			os.Rename(d+"/g", d+"/h"), os.Rename(d, e), os.NewSyscallError("unlink", unix.Unlink(e+"/f")),
			os.NewSyscallError("unlink", unix.Unlink(e+"/h")), os.NewSyscallError("unlink", unix.Unlink(e+"/l")),
			os.NewSyscallError("rmdir", unix.Rmdir(e)),
		)
	})
}

// AwaitClient returns once a mount has reconnected and had an answer.
func AwaitClient(t *testing.T, mnt string) {
	t.Helper()
	must.OK(t, unix.Statfs(mnt, new(unix.Statfs_t)))
}
